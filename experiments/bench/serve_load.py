"""Start a server on loopback, and load it from this process."""

import asyncio
import json
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

CLIENTS = 32
START_SECONDS = 300
SERVE = ("-m", "nssr_jax.cli", "serve", "--port", "0")

Post = tuple[str, Any]  # a path and a body


class Server(NamedTuple):
    process: psutil.Popen
    port: int
    log: Path


class Reply(NamedTuple):
    path: str
    sent: Any
    status: int
    body: bytes
    nanoseconds: int


@contextmanager
def running(*arguments: object, **options: Any) -> Iterator[Server]:
    """Python with these `arguments`, from when it has logged its address. It is killed at the end."""
    with tempfile.TemporaryDirectory() as scratch, (log := Path(scratch, "log")).open("w") as out:
        process = psutil.Popen([sys.executable, *map(str, arguments)], stderr=out, **options)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not (address := re.search(r"http://127\.0\.0\.1:(\d+)\D", log.read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise ChildProcessError(f"the server did not start: {log.read_text()[-1000:]}")
                time.sleep(0.02)
            yield Server(process, int(address[1]), log)
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in (*process.children(), process):  # it may be writing a snapshot
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
            process.wait()


def load(
    server: Server, posts: Iterator[Post], on_reply: Callable[[Reply], object], clients: int = CLIENTS
) -> None:
    """Each client sends the next of `posts` when it has its answer, until they run out or the server is gone.

    Plain sockets, since an HTTP library would cost about as much as the server does.
    """

    async def client() -> None:
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
            try:
                for path, sent in posts:
                    text, started = json.dumps(sent), time.perf_counter_ns()
                    writer.write(
                        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
                        f"Content-Length: {len(text)}\r\n\r\n{text}".encode()
                    )
                    head = await reader.readuntil(b"\r\n\r\n")
                    body = await reader.readexactly(int(head.split(b"content-length: ")[1].split(b"\r")[0]))
                    on_reply(Reply(path, sent, int(head[9:12]), body, time.perf_counter_ns() - started))
            finally:
                writer.close()

    async def run() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(run())


def killed_under_load(server: Server, prefix: str, after: int) -> list[tuple[str, str]]:
    """Send events and ask for lists, with a kill -9 once so many events are acknowledged. Returns those."""
    acknowledged: list[tuple[str, str]] = []

    def posts() -> Iterator[Post]:
        for number in range(100 * after):
            user = f"{prefix}{number % 50}"
            yield "/events", [{"user": user, "item": f"{prefix}{number}", "id": number}]
            yield "/recommend", {"user": user}

    def note(reply: Reply) -> None:
        if reply.status != 200:
            raise ChildProcessError(f"the server answered {reply.status}: {reply.body!r}")
        if reply.path == "/events":
            acknowledged.append((reply.sent[0]["user"], reply.sent[0]["item"]))
            if len(acknowledged) == after:
                server.process.send_signal(signal.SIGKILL)

    load(server, posts(), note)
    return acknowledged
