"""How costs grow with the catalogue, and how soon a second process trains."""

import sys
import tempfile
from functools import partial
from typing import Any

import nssr_jax as nj
from experiments import datasets
from experiments.command import Request
from experiments.peers.turns import median_seconds, worker
from experiments.results import Result, Row

CATALOGUES = (1_000, 10_000, 100_000, 1_000_000)
POSITIONS, DIM, NEGATIVES = 512, 64, 256
LARGE = {"dim": DIM, "max_len": 50, "batch_size": 8192, "history": "all"}


def start_up(request: Request) -> Result:
    """Time to the first step, without and with the compilation cache."""
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for process in ("first", "second", "third"):
            job = {"dataset": request.dataset, "cache": cache}
            with worker(sys.executable, "experiments.peers.ours.start_up", job) as reports:
                rows.append({"process": process, "seconds_to_first_step": next(reports)["seconds"]})
    note = "NSSR, from the call of `fit`, after imports and reading. The three processes share a new cache."
    return Result(
        datasets.load(request.dataset).describe(),
        {"process": "", "seconds_to_first_step": ".2f"},
        rows,
        [note],
    )


def catalogue(request: Request) -> Result:
    """An epoch and a ranking with up to a million items."""
    rows = []
    for users, items, ranked in [
        *((100_000, items, 2000) for items in CATALOGUES[1:]),
        (1_000_000, 1_000_000, 10_000),
    ]:
        job = {"users": users, "items": items, "settings": LARGE, "ranked_users": ranked}
        with worker(sys.executable, "experiments.peers.ours.catalogue", job) as reports:
            report = next(reports)
        row = {name: report[name] for name in ("items", "events", "steps")} | {
            "users_ranked": report["ranked"]
        }
        row |= {
            "s/epoch": report["seconds"],
            "s/step": report["seconds"] / report["steps"],
            "peak_GiB": report["peak_gib"],
        }
        rows.append(row | {"ms/ranked_user": 1e3 * report["rank_seconds"] / report["ranked"]})
    columns = {
        "items": ",",
        "events": ",",
        "steps": "",
        "s/epoch": ".1f",
        "s/step": ".2f",
        "users_ranked": ",",
    }
    settings = ", ".join(f"{name} {value}" for name, value in LARGE.items())
    note = (
        f"NSSR ({settings}), one run each. Memory is the whole process's; ranking includes its compilation."
    )
    return Result(
        "Generated logs (synthetic).", columns | {"ms/ranked_user": ".2f", "peak_GiB": ".2f"}, rows, [note]
    )


def ten_million(request: Request) -> Result:
    """The memory of an epoch with ten million items."""
    job = {"users": 100_000, "items": 1_000_000, "settings": LARGE, "ranked_users": 20, "idle": 9_300_000}
    with worker(sys.executable, "experiments.peers.ours.catalogue", job) as reports:
        row = next(reports)
    columns = {"items": ",", "events": ",", "steps": "", "peak_gib": ".1f"}
    note = f"One epoch of NSSR at dim {DIM}, and a ranking. Memory is the whole process's."
    return Result("A generated log (synthetic), in which most items have no event.", columns, [row], [note])


def loss(request: Request) -> Result:
    """Time and memory of four losses, from a thousand to a million items."""
    import jax

    rows: list[Row] = []
    for items in CATALOGUES:
        keys = jax.random.split(jax.random.key(0), 3)
        queries, table = (
            0.1 * jax.random.normal(key, (n, DIM)) for key, n in zip(keys, (POSITIONS, items), strict=False)
        )
        drawn = jax.random.randint(keys[2], (1 + NEGATIVES, POSITIONS), 0, items)
        row: Row = {"items": items}
        for name, function in _losses().items():
            step = jax.jit(jax.value_and_grad(function, (0, 1))).lower(queries, table, drawn).compile()
            memory: Any = step.memory_analysis()
            row[f"{name}_MiB"] = (memory.temp_size_in_bytes + memory.output_size_in_bytes) / 2**20
            run = partial(step, queries, table, drawn)
            row[f"{name}_ms"] = 1e3 * median_seconds(lambda run=run: jax.block_until_ready(run()))  # type: ignore[misc]
        rows.append(row)
    panels = {
        label: {name: (CATALOGUES, [row[f"{name}_{unit}"] for row in rows]) for name in _losses()}
        for unit, label in (("ms", "milliseconds"), ("MiB", "MiB"))
    }
    figure = nj.draw_lines(
        request.file("loss", "png"), "A loss and its gradients", "items", panels, logarithmic=True
    )
    columns = {"items": ","} | {f"{name}_{unit}": ",.1f" for unit in ("ms", "MiB") for name in _losses()}
    caption = (
        f"The value and both gradients for {POSITIONS} positions of dimension {DIM}. Dense is the Gram loss "
        f"computed score by score; sampled is BCE with {NEGATIVES} negatives. Memory is the compiler's count "
        "of buffers and outputs."
    )
    return Result(caption, columns, rows, figure=figure)


def _losses() -> dict[str, Any]:
    """Functions of the queries, the item table, and each position's target followed by its negatives."""
    import jax
    import jax.numpy as jnp

    mask, positions = jnp.ones(POSITIONS, bool), jnp.arange(POSITIONS)

    def dense(queries: Any, table: Any, drawn: Any) -> Any:
        scores = queries @ table.T
        positives = scores[positions, drawn[0]]
        return 0.001 * (scores**2).sum() + (0.999 * positives**2 - 2 * positives).sum()

    return {
        "gram": lambda queries, table, drawn: nj.losses.non_sampling_loss(queries, table, drawn[0], mask),
        "dense": dense,
        "softmax": lambda queries, table, drawn: (
            jax.nn.logsumexp(queries @ table.T, 1).sum() - (queries * table[drawn[0]]).sum()
        ),
        "sampled": lambda queries, table, drawn: nj.losses.sampled_bce_loss(
            queries, table[drawn[0]], table[drawn[1:]], mask
        ),
    }
