"""Times RecTools' SASRec. It runs in RecTools' own environment."""

import logging
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from pytorch_lightning import Callback, Trainer
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.item_net import IdEmbeddingsItemNet
from rectools.models.nn.transformers.ligr import LiGRLayers

from experiments.peers.turns import hand_over, median_seconds


class Stopwatch(Callback):
    def __init__(self, report: Callable[[dict[str, Any]], None]) -> None:
        self.report = report

    def on_train_epoch_start(self, *_: Any) -> None:
        self.steps, self.positions, self.started = 0, 0, time.perf_counter()

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, index: int) -> None:
        self.steps += 1
        self.positions += int(batch["y"].count_nonzero())

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        seconds, versions = (
            time.perf_counter() - self.started,
            f"RecTools {version('rectools')}, PyTorch {version('torch')}",
        )
        self.report(
            {"seconds": seconds, "steps": self.steps, "positions": self.positions, "versions": versions}
        )


def _dataset(users: np.ndarray, items: np.ndarray) -> Dataset:
    times = pd.to_datetime(np.arange(len(users)), unit="s")
    return Dataset.construct(
        pd.DataFrame({Columns.User: users, Columns.Item: items, Columns.Weight: 1.0, Columns.Datetime: times})
    )


def _model(stopwatch: Callback, epochs: int, device: str, **settings: Any) -> SASRecModel:
    warnings.simplefilter("ignore")
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    return SASRecModel(
        item_net_block_types=(IdEmbeddingsItemNet,),
        get_trainer_func=lambda: Trainer(
            max_epochs=epochs,
            accelerator=device,
            devices=1,
            callbacks=[stopwatch],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ),
        **settings,
    )


def work(events: str, settings: dict[str, Any], batch_size: int, epochs: int, device: str) -> None:
    users, items = np.load(events)
    dataset = _dataset(users, items)
    model = _model(
        Stopwatch(lambda report: hand_over(**report)),
        epochs,
        device,
        n_factors=settings["dim"],
        n_blocks=settings["blocks"],
        n_heads=settings["heads"],
        dropout_rate=settings["dropout"],
        session_max_len=settings["max_len"],
        loss="BCE",
        n_negatives=1,
        batch_size=batch_size,
    ).fit(dataset)
    everyone = np.flatnonzero(np.bincount(users) > 1)
    hand_over(
        top_seconds=median_seconds(lambda: model.recommend(everyone, dataset, k=10, filter_viewed=True))
    )


def climb(events: str, settings: dict[str, Any], device: str) -> None:
    """NDCG@10 after each epoch, and the seconds of all epochs so far."""
    parts, reports = np.load(events), list[dict[str, Any]]()
    train, history, (users, targets) = (
        _dataset(*parts["train"]),
        _dataset(*parts["history"]),
        parts["targets"],
    )
    if settings.pop("ligr", False):
        settings["transformer_layers_type"] = LiGRLayers
    model = _model(Stopwatch(lambda report: reports.append(report)), 1, device, **settings)
    while True:
        lists = model.fit_partial(train, 1, 1).recommend(users, history, k=10, filter_viewed=True)
        ranks = lists.merge(pd.DataFrame({Columns.User: users, Columns.Item: targets}))[Columns.Rank]
        hand_over(
            seconds=sum(report["seconds"] for report in reports),
            versions=reports[0]["versions"],
            **{"ndcg@10": float((1 / np.log2(ranks + 1)).sum() / len(users))},
        )
