"""`nssr serve`."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import nssr_jax as nj


def serve(
    model: Annotated[str, Argument(metavar="DIR", help="A model's folder, or the word demo.")],
    state: Annotated[
        Path | None, Option(metavar="FOLDER", help="For the journal of events and the graph's snapshot.")
    ] = None,
    host: Annotated[
        str, Option(help="Any but a loopback address needs a token in $NSSR_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes any that is free.")] = 8000,
    items: Annotated[
        Path | None, Option(metavar="FILE", help="A table by item id, with new products to list.")
    ] = None,
    items_id: Annotated[str | None, Option(help="That table's column of ids.")] = None,
    max_users: Annotated[int, Option(min=1, help="Past it the user idle longest is unknown.")] = 1_000_000,
    max_edges: Annotated[int, Option(min=1, help="Past it the lightest edges are dropped.")] = 2_000_000,
) -> None:
    """Serve lists and learn events over HTTP, and take each new model that appears in DIR."""
    is_demo = model == "demo" and not Path(model).is_dir()
    if state is None and not is_demo:
        raise ValueError("give --state FOLDER, in which the events are kept")
    if is_demo and items:
        raise ValueError("the demo has no words for its items, so --items does not apply")
    if not all(map(find_spec, ("fastapi", "uvicorn", "httptools", "prometheus_client"))):
        raise ValueError('the server is an extra: pip install "nssr-jax[serve]"')
    from nssr_jax.server import run
    from nssr_jax.server.upkeep import ModelSource

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    nj.use_compilation_cache()
    caps = {"max_users": max_users, "max_edges": max_edges}
    if state is None or is_demo:
        run.serve_demo(state, host, port, caps)
    else:
        run.serve(ModelSource(Path(model), items, items_id), state, host, port, caps)
