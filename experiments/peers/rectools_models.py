"""Times RecTools' transformers. It runs in RecTools' own environment."""

import logging
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import BERT4RecModel, HSTUModel, SASRecModel
from rectools.models.nn.item_net import IdEmbeddingsItemNet
from rectools.models.nn.transformers.ligr import LiGRLayers

from experiments.peers.turns import hand_over, median_seconds

MODELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "sasrec": (SASRecModel, {"loss": "BCE", "n_negatives": 1}),
    "esasrec": (
        SASRecModel,
        {"loss": "sampled_softmax", "n_negatives": 256, "transformer_layers_type": LiGRLayers},
    ),
    "hstu": (HSTUModel, {"loss": "softmax"}),
    "bert4rec": (BERT4RecModel, {"loss": "softmax"}),
}
SIZES = {"dim": "n_factors", "blocks": "n_blocks", "heads": "n_heads", "dropout": "dropout_rate"}
SIZES |= {"max_len": "session_max_len"}


class Stopwatch(Callback):
    def __init__(self, report: Callable[..., object] = hand_over) -> None:
        self.report = report

    def on_train_epoch_start(self, *_: Any) -> None:
        self.counts, self.started = list[torch.Tensor](), time.perf_counter()

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, index: int) -> None:
        self.counts.append(batch["x"].count_nonzero())  # reading it here would stall a GPU

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        positions = int(sum(self.counts))
        self.report(
            seconds=time.perf_counter() - self.started,
            steps=len(self.counts),
            positions=positions,
            device=module.device.type,
            versions=f"RecTools {version('rectools')}, PyTorch {version('torch')}",
        )


def frame_of(users: np.ndarray, items: np.ndarray, times: np.ndarray | None = None) -> pd.DataFrame:
    """`times` are in nanoseconds. Each event gets a few more, which keep the order of equal ones."""
    order = np.arange(len(users))
    moments = pd.to_datetime(order * 10**9 if times is None else times + order)
    return pd.DataFrame(
        {Columns.User: users, Columns.Item: items, Columns.Weight: 1.0, Columns.Datetime: moments}
    )


def new_model(
    kind: Any, options: dict[str, Any], stopwatch: Stopwatch, epochs: int, device: str, dtype: str
) -> Any:
    torch.set_float32_matmul_precision("highest" if device == "cpu" else "high")  # as JAX's default
    warnings.simplefilter("ignore")
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    return kind(
        item_net_block_types=(IdEmbeddingsItemNet,),
        get_trainer_func=lambda: Trainer(
            max_epochs=epochs,
            accelerator=device,
            devices=1,
            precision="bf16-mixed" if dtype == "bfloat16" else "32-true",
            callbacks=[stopwatch],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ),
        **options,
    )


def work(
    events: str, name: str, settings: dict[str, Any], batch_size: int, epochs: int, device: str, loaders: int
) -> None:
    (users, items), (kind, options) = np.load(events), MODELS[name]
    dataset = Dataset.construct(frame_of(users, items))
    options = options | {theirs: settings[ours] for ours, theirs in SIZES.items()}
    options |= {"dataloader_num_workers": loaders, "batch_size": batch_size}
    model = new_model(kind, options, Stopwatch(), epochs, device, settings["dtype"]).fit(dataset)
    everyone = np.flatnonzero(np.bincount(users) > 1)
    hand_over(
        top_seconds=median_seconds(lambda: model.recommend(everyone, dataset, k=10, filter_viewed=True))
    )
