"""Our own workers, which call only what users call."""

import os
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

import nssr_jax as nj
from experiments import datasets, results
from experiments.peers.turns import hand_over, median_seconds


def work(name: str, dataset: str, settings: dict[str, Any], epochs: int) -> None:
    """Epochs through `fit`; then all users ranked, and their top 10 written; then the matrix rate."""
    data = datasets.load(dataset)
    split, model = nj.leave_one_out(data.log), nj.MODELS[name](**data.settings | settings)
    about = {"settings": asdict(model), "device": jax.default_backend(), "hardware": results.device()}
    fitted = nj.fit(
        model,
        split.train,
        epochs=epochs,
        progress=False,
        exclude_seen=True,
        on_epoch=lambda e: hand_over(**asdict(e), **about),
    )
    with tempfile.TemporaryDirectory() as folder:
        hand_over(
            rank_seconds=median_seconds(lambda: nj.evaluate(fitted, split.valid, ks=(10, 50, 100))),
            top_seconds=median_seconds(
                lambda: nj.write_recommendations(fitted, Path(folder) / "top.parquet")
            ),
        )
    square = jax.numpy.ones((2048, 2048))
    hand_over(flops=2 * 2048**3 / median_seconds(lambda: (square @ square).block_until_ready()))


def validated(name: str, dataset: str, epochs: int) -> None:
    """Epochs with the settings of `suited_to`, each with its score on validation."""
    split = nj.leave_one_out(datasets.load(dataset).log)
    nj.fit(
        nj.MODELS[name].suited_to(split.train, exclude_seen=True),
        split.train,
        valid=split.valid,
        epochs=epochs,
        patience=epochs,
        progress=False,
        exclude_seen=True,
        on_epoch=lambda report: hand_over(**asdict(report), **report.metrics),
    )


def on_cores(cores: list[int], **job: Any) -> None:
    """`work` on these cores of the CPU alone."""
    os.sched_setaffinity(0, cores)
    jax.config.update("jax_platforms", "cpu")
    work(**job)


def start_up(dataset: str, cache: str) -> None:
    """The time from a read log to the end of a first step."""
    data, fit = datasets.load(dataset), nj.fit
    train = nj.leave_one_out(data.log).train
    nj.use_compilation_cache(cache)
    started = time.perf_counter()
    fit(
        nj.NSSR(**data.settings),
        train,
        progress=False,
        on_epoch=lambda report: hand_over(seconds=time.perf_counter() - started - report.seconds),
    )


def catalogue(users: int, items: int, settings: dict[str, Any], ranked_users: int, idle: int = 0) -> None:
    """One epoch on a generated log, then some users ranked. `idle` more items have no events."""
    log = nj.demo_log(users, items, mean_length=21)
    log = replace(log, item_ids=np.append(log.item_ids, np.array([f"x{n:08}" for n in range(idle)], object)))
    split, reports = nj.leave_one_out(log), list[nj.EpochReport]()
    fitted = nj.fit(nj.NSSR(**settings), split.train, epochs=1, on_epoch=reports.append)
    targets = split.test.targets
    some = nj.Holdout(split.test.history, targets.where(targets.histories.owners() < ranked_users))
    started = time.perf_counter()
    ranked = nj.evaluate(fitted, some)["users"]
    hand_over(
        **asdict(reports[0]),
        events=len(log),
        items=log.n_items,
        ranked=ranked,
        rank_seconds=time.perf_counter() - started,
        hardware=results.device(),
        device_gib=memory["peak_bytes_in_use"] / 2**30
        if (memory := jax.devices()[0].memory_stats())
        else None,
    )
