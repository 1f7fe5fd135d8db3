"""Start a server, and stop it in good order."""

import gc
import logging
import os
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import uvicorn

import nssr_jax as nj
from nssr_jax.server.app import application
from nssr_jax.server.guard import BoundedHttp, Guard, is_loopback
from nssr_jax.server.journal import JOURNAL_FILE
from nssr_jax.server.metrics import Timed, registry_of
from nssr_jax.server.service import Service
from nssr_jax.server.state import State, prepare
from nssr_jax.server.upkeep import ModelSource, Upkeep
from nssr_jax.serving.replay import claimed

TOKEN = "NSSR_TOKEN"

logger = logging.getLogger(__name__)


def serve_demo(folder: Path | None, host: str, port: int, caps: dict[str, int]) -> None:
    """With a model of the demo log, and by default a state that is removed at the end."""
    with tempfile.TemporaryDirectory() as scratch:
        nj.fit(nj.ItemKNN(), nj.demo_log(), progress=False).save(model := Path(scratch, "model"))
        serve(ModelSource(model), folder or Path(scratch, "state"), host, port, caps)


def serve(source: ModelSource, folder: Path, host: str, port: int, caps: dict[str, int]) -> None:
    """Until SIGINT or SIGTERM. Port 0 is any that is free."""
    token = os.environ.get(TOKEN, "").strip() or None
    with ExitStack() as stack:
        listener = stack.enter_context(_bound(host, port, token))
        model = source.load()
        prepare(folder)
        stack.enter_context(claimed(folder / JOURNAL_FILE, "server"))
        state = State(folder, model, caps)
        del model  # or it would outlive its replacement
        stack.enter_context(closing(state.journal))
        upkeep = Upkeep(state, source)
        if state.stale:
            upkeep.save()

        registry, (address, port, *_) = registry_of(state, upkeep), listener.getsockname()
        app = Guard(application(Service(state), registry, bool(token)), token, is_loopback(address))
        config = uvicorn.Config(
            Timed(app, registry),
            http=BoundedHttp,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,  # paths hold users' ids
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than a proxy's, which would else send into a closing connection
            timeout_graceful_shutdown=15,
        )
        server = uvicorn.Server(config)
        for number in (signal.SIGINT, signal.SIGTERM):  # Uvicorn raises them again, before the last snapshot
            signal.signal(number, server.handle_exit)
        gc.freeze()  # a full collection would walk the whole graph
        gc.set_threshold(20_000)  # by default every batch of requests would set one off
        sys.setswitchinterval(0.001)  # how long a request waits for a thread that loads a model
        upkeep.start()
        stack.callback(upkeep.finish)
        listener.listen(config.backlog)
        shown = f"[{address}]" if ":" in address else address
        logger.info("serving %s on http://%s:%d, described at /docs", state.live.model, shown, port)
        server.run([listener])


def _bound(host: str, port: int, token: str | None) -> socket.socket:
    """Not yet listening, so that clients are refused, and not kept waiting, while the state is opened."""
    try:
        # IPv4 first, which is what most clients mean by localhost.
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if token is None and not is_loopback(str(address[0])):
            raise ValueError(f"other machines can reach {host}, so set a secret token in ${TOKEN}")
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind(address)
    except OSError as error:
        raise OSError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener
