"""What the default model costs to fit, and what items' features add to that."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import nssr_jax as nj
from experiments import datasets
from experiments.bench.reading import checkouts
from experiments.command import Request
from experiments.peers.turns import hand_over, worker
from experiments.results import Result, Row

LOGS = {
    "online-retail": [datasets.LOCAL["online-retail"][1], "--where", "Quantity > 0"],
    "beauty-5core": [datasets.BEAUTY_5CORE_TABLE],
}
FEATURED, MODELS, ROUNDS = "beauty-5core+items", ("best", "nssr"), 7
ITEMS, USERS = 1_700_000, 100_000  # about a million of these items get events
WORDS, WORDS_A_TITLE = 100_000, 8


def default_fit(request: Request) -> Result:
    """The whole of a default `nssr fit`, beside the checkout named by NSSR_BASELINE."""
    rows: list[Row] = []
    for name in datasets.names(request.dataset):
        if name not in LOGS:
            raise ValueError(f"this target has no log {name!r}; choose from {', '.join(LOGS)}")
        seconds = {label: _command(folder, *LOGS[name]) for label, folder in checkouts().items()}
        rows.append({"log": name, **seconds, "ratio": seconds["this"] / seconds.get("baseline", np.nan)})
    caption = "Seconds for the whole command, with an empty compilation cache; one run each."
    return Result(caption, {"log": "", "baseline": ".0f", "this": ".0f", "ratio": ".2f"}, rows)


def features(request: Request) -> Result:
    """An epoch with items' features, over one without."""
    rows: list[Row] = []
    for name in request.choose(MODELS):
        with ExitStack() as stack:
            jobs = ({"name": name, "dataset": request.dataset, "used": used} for used in (False, True))
            both = [stack.enter_context(worker(sys.executable, f"{__name__}.epochs", job)) for job in jobs]
            _, *turns = [[next(reports)["seconds"] for reports in both] for _ in range(ROUNDS + 1)]
        ratios, (without, used) = [b / a for a, b in turns], np.median(turns, 0).tolist()
        row = {"model": name, "s/epoch": without, "with_features": used, "ratio": statistics.median(ratios)}
        rows.append(row | {"spread": [min(ratios), max(ratios)]})
    columns = {"model": ""} | dict.fromkeys(["s/epoch", "with_features", "ratio", "spread"], ".2f")
    note = f"The settings of `suited_to`. The two take turns; the median of {ROUNDS} epochs after a warm-up."
    return Result(datasets.load(request.dataset).describe(), columns, rows, [note])


def million_items(request: Request) -> Result:
    """`auto` on a million items, with and without titles."""
    rows = []
    for titled in (False, True):
        with worker(sys.executable, f"{__name__}.fit_large", {"titled": titled}) as reports:
            rows.append({"titles": "yes" if titled else "no"} | next(reports))
    columns = {"titles": "", "items": ",", "events": ",", "peak_gib": ".1f"}
    note = "All of `fit_final`, with one epoch in each of its two runs. Memory is the whole process's."
    return Result(f"A generated log (synthetic); a title has {WORDS_A_TITLE} words.", columns, rows, [note])


def epochs(name: str, dataset: str, used: bool) -> None:
    log = datasets.load(dataset).log
    model = nj.MODELS[name].suited_to(log, item_features=used)
    nj.fit(model, log, progress=False, on_epoch=lambda report: hand_over(seconds=report.seconds))


def fit_large(titled: bool) -> None:
    log = nj.demo_log(USERS, ITEMS, mean_length=21)
    if titled:
        words = np.random.default_rng(0).zipf(1.2, (log.n_items, WORDS_A_TITLE)) % WORDS
        # Each title shares a word with those of a user who had the item, or it would be left out as noise.
        words[log.histories.values, 0] = WORDS + log.histories.owners() % 1000
        titles = np.array([" ".join(map("w{}".format, row)) for row in words.tolist()], object)
        log = log.with_items(nj.Items(log.item_ids, {"title": titles}))
    started = time.perf_counter()
    fitted = nj.fit_final(nj.Auto.suited_to(log), log, epochs=1, progress=False).recommender
    if titled != ("features" in fitted.weights):
        raise ValueError("the titles were not used")
    hand_over(items=len(fitted.item_ids), events=len(log), seconds=time.perf_counter() - started)


def _command(checkout: Path, source: str, *options: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        words = [
            "fit",
            str((datasets.data_folder() / source).resolve()),
            *options,
            "--out",
            f"{folder}/model",
        ]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/compiled"}
        started, command = time.perf_counter(), [sys.executable, "-m", "nssr_jax.cli", *words]
        subprocess.run(command, cwd=checkout, env=environment, check=True, stdout=sys.stderr)
        return time.perf_counter() - started
