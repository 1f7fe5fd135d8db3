"""The tables and figures of Schmitt and Spinosa (2020)."""

import sys
from itertools import product
from typing import Any

import numpy as np

import nssr_jax as nj
import streamgraph as sg
from experiments import streams
from experiments.command import Request
from experiments.results import Result, Row
from experiments.runs import cached

WARMUP = 0.2
CUTOFFS = (1, 5, 10)
WINDOW = 5000
RECENT = (1, 2, 3, 4, 5, 7, 10, 13, 15, 20, 25, 30)

PUBLISHED_TABLE_2 = {"ml-1m": (226_310, 6_014, 3_232, 0.9884), "netflix": (666_178, 10_000, 5_309, 0.9875)}
PUBLISHED_COLUMNS = ("hit@1", "hit@5", "hit@10", "update_ms", "recommend_ms")
PUBLISHED_TABLE_3 = {
    "ml-1m": {
        "isgd": (0.007, 0.030, 0.055, 0.06, 3.43),
        "in_degree": (0.012, 0.046, 0.080, 0.01, 1.87),
        "in_degree_li": (0.012, 0.051, 0.093, 0.01, 1.24),
        "edge_weight_li": (0.032, 0.093, 0.134, 0.01, 0.10),
        "edge_weight_su": (0.017, 0.064, 0.105, 0.01, 5.00),
        "path_count_su": (0.014, 0.058, 0.102, 0.01, 4.77),
        "edge_weight_r": (0.033, 0.101, 0.154, 0.01, 0.23),
        "path_count_r": (0.021, 0.081, 0.135, 0.01, 0.32),
    },
    "netflix": {
        "isgd": (0.002, 0.011, 0.021, 0.06, 5.68),
        "in_degree": (0.007, 0.026, 0.048, 0.02, 4.21),
        "in_degree_li": (0.007, 0.027, 0.047, 0.02, 3.13),
        "edge_weight_li": (0.017, 0.043, 0.061, 0.02, 0.20),
        "edge_weight_su": (0.018, 0.052, 0.078, 0.02, 24.96),
        "path_count_su": (0.009, 0.035, 0.061, 0.02, 23.97),
        "edge_weight_r": (0.021, 0.059, 0.089, 0.02, 1.28),
        "path_count_r": (0.010, 0.042, 0.072, 0.02, 2.13),
    },
}
PAPER_ALGORITHMS = tuple(PUBLISHED_TABLE_3["ml-1m"])
ISGD_SEARCH: dict[str, tuple[Any, ...]] = {
    "factors": (2, 10, 40, 160),
    "passes": (1, 8),
    "rate": (0.02, 0.05, 0.1),
    "regularization": (0.001, 0.01, 0.1, 0.4),
    "ranking": ("highest", "closest"),
}


def table2(request: Request) -> Result:
    """The size of the stream, beside the graph paper's table 2."""
    data = streams.load(request.dataset).data
    log, columns = data.log, {"events": ",", "users": ",", "items": ",", "sparsity": ".2%"}
    sizes = {"ours": (len(log), log.n_users, log.n_items, 1 - len(log) / log.n_users / log.n_items)}
    if data.name in PUBLISHED_TABLE_2:
        sizes["paper"] = PUBLISHED_TABLE_2[data.name]
    rows = [{"source": source} | dict(zip(columns, size, strict=True)) for source, size in sizes.items()]
    return Result(data.title + ".", {"source": ""} | columns, rows)


def table3(request: Request) -> Result:
    """All seven strategies and ISGD, beside the graph paper's table 3."""
    stream, reports = _all_algorithms(request)
    rows = [_row(name, report) | _published(stream, name) for name, report in reports.items()]
    columns = {"model": ""} | {
        prefix + name: ".4f" if not prefix else ".2f" if name.endswith("ms") else ".3f"
        for name in PUBLISHED_COLUMNS
        for prefix in ("", "paper_")
    }
    return Result(stream.data.describe(), columns, rows, [_protocol(stream, reports)])


def figure2(request: Request) -> Result:
    """HitRate@10 against r, the number of recent items read."""
    names, stream, graph = (
        request.choose(["edge_weight_r", "path_count_r"]),
        streams.load(request.dataset),
        sg.Graph(),
    )
    models = {f"{name} {r}": _create(name, recent=r, graph=graph) for name in names for r in RECENT}
    reports = sg.prequential(models, stream.events, WARMUP, [10])
    hits = {name: [reports[f"{name} {r}"].hit_rate[10] for r in RECENT] for name in names}
    lines: dict[str, Any] = {name: (RECENT, hits[name]) for name in names}
    for name in names:
        if published := _published(stream, name):
            lines[f"paper's peak, {name}"] = ([stream.windows[name]], [published["paper_hit@10"]])
    figure = nj.draw_lines(
        request.file("stream-figure2", "png"), stream.data.title, "r", {"HitRate@10": lines}
    )
    rows: list[Row] = [
        {
            "model": name,
            "exclude_seen": True,
            "best_r": RECENT[np.argmax(hits[name])],
            "hit@10": max(hits[name]),
        }
        | (
            {"paper_best_r": stream.windows[name]} | _published(stream, name)
            if _published(stream, name)
            else {}
        )
        | {"hit@10_by_r": dict(zip(RECENT, hits[name], strict=True))}
        for name in names
    ]
    columns = {"model": "", "best_r": "", "paper_best_r": "", "hit@10": ".4f", "paper_hit@10": ".3f"}
    return Result(stream.data.describe(), columns, rows, figure=figure)


def figure3(request: Request) -> Result:
    """HitRate@10 over time, as a moving average of 5,000 events."""
    stream, reports = _all_algorithms(request)
    lines, rows = {}, []
    for name, report in reports.items():
        window = min(WINDOW, max(1, report.scored // 2))
        averages = report.moving_average(10, window)
        lines[name] = (range(window, report.scored + 1), averages)
        rows.append(
            _row(name, report)
            | {"lowest": min(averages), "highest": max(averages)}
            | _published(stream, name)
        )
    label = f"HitRate@10, moving average of {window:,}"
    figure = nj.draw_lines(
        request.file("stream-figure3", "png"), stream.data.title, "scored events", {label: lines}
    )
    columns = {"model": "", "lowest": ".3f", "highest": ".3f", "hit@10": ".3f", "paper_hit@10": ".3f"}
    return Result(stream.data.describe(), columns, rows, figure=figure)


def tuning(request: Request) -> Result:
    """The search for ISGD's settings, on the warm-up only."""
    stream = streams.load(request.dataset)
    trials = _isgd_trials(request, stream)
    note = (
        f"The best 5 of {len(trials)} settings, run on the first {WARMUP:.0%} of the stream and scored on "
        "the second half of that. Searched: "
        + "; ".join(f"{name} {', '.join(map(str, values))}" for name, values in ISGD_SEARCH.items())
        + "."
    )
    return Result(
        stream.data.describe(), dict.fromkeys(ISGD_SEARCH, "") | {"hit@10": ".4f"}, trials[:5], [note]
    )


def variants(request: Request) -> Result:
    """What the graph paper leaves open, tried on the rows that differ from it."""
    stream = streams.load(request.dataset)
    tuned = isgd_settings(request, stream)
    changes: list[tuple[str, dict[str, Any]]] = [
        ("edge_weight_li", {}),
        ("edge_weight_li", {"min_count": 2}),
        ("edge_weight_li", {"exclude_seen": False}),
        ("edge_weight_li", {"min_count": 2, "exclude_seen": False}),
        ("isgd", tuned),
        ("isgd", tuned | {"exclude_seen": False}),
        ("isgd", tuned | {"rate": 0.02}),
        ("isgd", tuned | {"factors": 2, "rate": 0.05}),
        ("isgd", {"factors": 160, "passes": 8, "rate": 0.1, "regularization": 0.4, "ranking": "closest"}),
    ]
    reports = sg.prequential(
        [_create(name, **change) for name, change in changes], stream.events, WARMUP, CUTOFFS
    )
    rows = [
        _row(name, report)
        | {"exclude_seen": change.get("exclude_seen", True), "settings": listed(change)}
        | _published(stream, name)
        for (name, change), report in zip(changes, reports, strict=True)
    ]
    columns = {
        "model": "",
        "settings": "",
        "hit@1": ".4f",
        "hit@5": ".4f",
        "hit@10": ".4f",
        "paper_hit@10": ".3f",
    }
    return Result(stream.data.describe(), columns, rows)


def paper_model(name: str, request: Request, stream: streams.Stream) -> sg.StreamModel:
    if name == "isgd":
        return _create(name, **isgd_settings(request, stream))
    return _create(name, recent=stream.windows[name]) if name in stream.windows else _create(name)


def _create(name: str, **settings: Any) -> sg.StreamModel:
    """The paper excludes seen items on every stream."""
    return sg.create(name, **{"exclude_seen": True} | settings)


def isgd_settings(request: Request, stream: streams.Stream) -> dict[str, Any]:
    best = _isgd_trials(request, stream)[0]
    return {name: best[name] for name in ISGD_SEARCH}


def _isgd_trials(request: Request, stream: streams.Stream) -> list[Row]:
    def search() -> dict[str, Any]:
        warmup, trials = stream.events[: int(WARMUP * len(stream.events))], []
        for values in product(*ISGD_SEARCH.values()):
            settings = dict(zip(ISGD_SEARCH, values, strict=True))
            try:
                hit_rate = sg.prequential(_create("isgd", **settings), warmup, 0.5, [10]).hit_rate[10]
            except FloatingPointError:
                hit_rate = 0
            print(f"isgd on the warm-up: {listed(settings)}: {hit_rate:.4f}", file=sys.stderr)
            trials.append({"model": "isgd", "exclude_seen": True, "hit@10": hit_rate} | settings)
        return {"trials": sorted(trials, key=lambda trial: -trial["hit@10"])}

    key = {"model": "isgd", "search": ISGD_SEARCH, "data": stream.data.log.fingerprint()}
    return cached(request, key, search)["trials"]


def _all_algorithms(request: Request) -> tuple[streams.Stream, dict[str, sg.Report]]:
    names, stream = request.choose(PAPER_ALGORITHMS), streams.load(request.dataset)
    # One at a time, so that no model's times include another's cache misses.
    reports = {
        name: sg.prequential(paper_model(name, request, stream), stream.events, WARMUP, CUTOFFS)
        for name in names
    }
    if not reports[names[0]].scored:
        raise ValueError("no event after the warm-up has a known user, so nothing can be scored")
    return stream, reports


def accuracy(report: sg.Report) -> Row:
    row: Row = {"scored": report.scored}
    for metric, values in (("hit", report.hit_rate), ("mrr", report.mrr), ("ndcg", report.ndcg)):
        row |= {f"{metric}@{k}": value for k, value in values.items()}
    return row


def _row(name: str, report: sg.Report) -> Row:
    row = {"model": name, "exclude_seen": True} | accuracy(report)
    return row | {"update_ms": report.update_ms.mean, "recommend_ms": report.recommend_ms.mean}


def _published(stream: streams.Stream, name: str) -> Row:
    figures = PUBLISHED_TABLE_3.get(stream.data.name, {}).get(name)
    return (
        dict(zip((f"paper_{column}" for column in PUBLISHED_COLUMNS), figures, strict=True))
        if figures
        else {}
    )


def _protocol(stream: streams.Stream, reports: dict[str, sg.Report]) -> str:
    return (
        f"The first {WARMUP:.0%} of events only train; {next(iter(reports.values())).scored:,} later ones "
        f"have a known user and are scored. Seen items are excluded. r: {listed(stream.windows)}. Times are "
        "means."
    )


def listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in settings.items())
