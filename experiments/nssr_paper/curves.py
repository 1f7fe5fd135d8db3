"""Figures 2 to 5. The data behind the paper's own is not published."""

from pathlib import Path
from typing import Any

import numpy as np

import nssr_jax as nj
from experiments import datasets, runs
from experiments.command import Request
from experiments.nssr_paper.tables import BOTH_PROTOCOLS, SWEEP_EPOCHS, swept
from experiments.nssr_paper.tuning import SEARCH, chosen
from experiments.results import Result, Row

NEGATIVES = (1, 4, 16)
DIMENSIONS = (10, 30, 50)
SHOWN_POSITIONS = 20
ATTENDING_USERS = 1000


def figure2(request: Request) -> Result:
    """Hit@100 against training time."""
    names, dataset = (
        request.choose_any(["gru4rec", "caser", "sasrec", "nssr"]),
        datasets.load(request.dataset),
    )
    rows: list[Row] = []
    for name in names:
        (run,) = runs.repeated(request, dataset, model := chosen(name, dataset), 1)
        if not run["reports"]:
            raise ValueError(f"{name} is not trained in epochs, so it has no curve")
        timed = runs.timed(request, dataset, model)
        checks = [report for report in run["reports"] if report["metrics"]]
        curve = {"seconds": [check["epoch"] * timed["s/epoch"] for check in checks]}
        curve["hits"] = [check["metrics"]["hit@100"] for check in checks]
        rows.append({"model": name, "best_hit@100": max(curve["hits"])} | timed | curve)
    shortest = min(row["seconds"][-1] for row in rows)
    for row in rows:
        for label, time in (("early", shortest / 4), ("late", shortest)):
            row[f"{label}_hit@100"] = float(np.interp(time, [0, *row["seconds"]], [0, *row["hits"]]))
    lines = {row["model"]: (row["seconds"], row["hits"]) for row in rows}
    figure = nj.draw_lines(
        request.file("figure2", "png"), dataset.title, "seconds of training", {"Hit@100": lines}
    )
    columns = {"model": "", "s/epoch": ".2f"} | {
        f"{when}_hit@100": ".4f" for when in ("early", "late", "best")
    }
    note = (
        f"Validation set, seen items {'excluded' if dataset.log.excludes_seen else 'kept'}, the first seed "
        f"of the main table. Time is epochs times s/epoch on {rows[0]['device']}, without validation. Early "
        f"is at {shortest / 4:.0f} s and late at {shortest:.0f} s, when the first model stops."
    )
    return Result(dataset.describe(), columns, rows, [note], figure)


def figure3(request: Request) -> Result:
    """SASRec's accuracy and seconds an epoch against its negatives, with NSSR as a line."""
    names, dataset = request.choose(["sasrec", "nssr"]), datasets.load(request.dataset)
    points: dict[str, list[dict[str, Any]]] = {"sasrec": [{"negatives": n} for n in NEGATIVES], "nssr": [{}]}
    rows = [
        swept(request, dataset, name, **changes)
        | runs.timed(request, dataset, chosen(name, dataset, **changes))
        for name in names
        for changes in points[name]
    ]
    panels = {
        label: _lines(rows, NEGATIVES, key) for label, key in (("Hit@100", "hit@100"), ("s/epoch",) * 2)
    }
    path = request.file("figure3", "png")
    figure = nj.draw_lines(path, dataset.title, "SASRec's negatives a position", panels, ticks=NEGATIVES)
    return _sweep_result(dataset, {"negatives": "", "s/epoch": ".2f"}, rows, figure)


def figure4(request: Request) -> Result:
    """Hit@100 against the size of item vectors."""
    names, dataset = request.choose_any(list(SEARCH)), datasets.load(request.dataset)
    rows = [swept(request, dataset, name, dim=dim) for name in names for dim in DIMENSIONS]
    panels = {"Hit@100": _lines(rows, DIMENSIONS, "hit@100")}
    figure = nj.draw_lines(request.file("figure4", "png"), dataset.title, "d", panels, ticks=DIMENSIONS)
    return _sweep_result(dataset, {"dim": ""}, rows, figure)


def figure5(request: Request) -> Result:
    """NSSR's attention over the last 20 positions."""
    request.choose(["nssr"])
    dataset = datasets.load(request.dataset).shortened(SWEEP_EPOCHS)
    model, split = chosen("nssr", dataset), nj.leave_one_out(dataset.log)
    histories = split.test.history.histories
    users = np.flatnonzero(histories.lengths >= SHOWN_POSITIONS)[:ATTENDING_USERS]
    if not len(users):
        raise ValueError(f"no user has the {SHOWN_POSITIONS} events that this figure shows")

    def attend() -> dict[str, Any]:
        fitted = nj.fit(model, split.train, valid=split.valid, **dataset.schedule)
        recent = (dataset.log.item_ids[histories[int(user)][-SHOWN_POSITIONS:]] for user in users)
        return {"weights": np.mean([fitted.attention_weights(items) for items in recent], (0, 2)).tolist()}

    blocks = np.array(runs.cached(request, runs.key(dataset, model, kind="attention"), attend)["weights"])
    rows = [
        {"model": "nssr", "block": number, "itself": grid[-1, -1], "last_5": grid[-1, -5:].sum()}
        | {"first_10": grid[-1, :10].sum(), "later_positions": np.triu(grid, 1).sum()}
        for number, grid in enumerate(blocks, 1)
    ]
    grids = {f"block {number}": grid for number, grid in enumerate(blocks, 1)}
    figure = _draw_attention(request.file("figure5", "png"), dataset.title, grids)
    note = (
        f"Mean over heads and {len(users):,} users, each given their last {SHOWN_POSITIONS} items, after up "
        f"to {dataset.schedule['epochs']} epochs. The table has the last position's shares, and all weight "
        "on later positions."
    )
    columns = {"block": ""} | dict.fromkeys(["itself", "last_5", "first_10", "later_positions"], ".3f")
    return Result(dataset.describe(), columns, rows, [note], figure)


def _draw_attention(path: Path, title: str, grids: dict[str, np.ndarray]) -> str:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    all_axes = figure.subplots(1, len(grids), squeeze=False)[0]
    for (label, grid), axes in zip(grids.items(), all_axes, strict=True):
        edge, ticks = len(grid) + 0.5, [1, *range(5, len(grid) + 1, 5)]
        # A root scale, or the first rows, which have few cells to share among, would drown the rest.
        image = axes.imshow(grid**0.5, cmap="YlGn", vmin=0, vmax=1, extent=(0.5, edge, edge, 0.5))
        axes.set(title=label, xlabel="position attended to", ylabel="position", xticks=ticks, yticks=ticks)
    shares = np.array([0, 0.01, 0.05, 0.2, 0.5, 1])
    figure.colorbar(image, ax=all_axes).set_ticks([*shares**0.5], labels=[*map("{:.0%}".format, shares)])
    figure.savefig(path, dpi=110)
    return path.name


def _lines(rows: list[Row], xs: tuple[int, ...], y: str) -> dict[str, Any]:
    """A line a model, which is level if it has one row."""
    values = {row["model"]: [other[y] for other in rows if other["model"] == row["model"]] for row in rows}
    return {name: (xs, ys * (len(xs) // len(ys))) for name, ys in values.items()}


def _sweep_result(dataset: datasets.Dataset, columns: dict[str, str], rows: list[Row], figure: str) -> Result:
    note = f"Test set. {runs.BOTH_PROTOCOLS} {runs.method(rows)}"
    return Result(dataset.describe(), {"model": ""} | columns | BOTH_PROTOCOLS, rows, [note], figure)
