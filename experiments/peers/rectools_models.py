"""Times RecTools' transformers. It runs in RecTools' own environment."""

import logging
import time
import warnings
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


class Stopwatch(Callback):
    def on_train_epoch_start(self, *_: Any) -> None:
        self.counts, self.started = list[torch.Tensor](), time.perf_counter()

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, index: int) -> None:
        self.counts.append(batch["x"].count_nonzero())  # reading it here would stall a GPU

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        positions = int(sum(self.counts))
        hand_over(
            seconds=time.perf_counter() - self.started,
            steps=len(self.counts),
            positions=positions,
            device=module.device.type,
            versions=f"RecTools {version('rectools')}, PyTorch {version('torch')}",
        )


def work(
    events: str, name: str, settings: dict[str, Any], batch_size: int, epochs: int, device: str, loaders: int
) -> None:
    torch.set_float32_matmul_precision("highest" if device == "cpu" else "high")  # as JAX's default
    warnings.simplefilter("ignore")
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    users, items = np.load(events)
    times = pd.to_datetime(np.arange(len(users)), unit="s")
    frame = pd.DataFrame(
        {Columns.User: users, Columns.Item: items, Columns.Weight: 1.0, Columns.Datetime: times}
    )
    dataset = Dataset.construct(frame)
    kind, options = MODELS[name]
    model = kind(
        n_factors=settings["dim"],
        n_blocks=settings["blocks"],
        n_heads=settings["heads"],
        dropout_rate=settings["dropout"],
        session_max_len=settings["max_len"],
        dataloader_num_workers=loaders,
        batch_size=batch_size,
        item_net_block_types=(IdEmbeddingsItemNet,),
        get_trainer_func=lambda: Trainer(
            max_epochs=epochs,
            accelerator=device,
            devices=1,
            precision="bf16-mixed" if settings["dtype"] == "bfloat16" else "32-true",
            callbacks=[Stopwatch()],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ),
        **options,
    ).fit(dataset)
    everyone = np.flatnonzero(np.bincount(users) > 1)
    hand_over(
        top_seconds=median_seconds(lambda: model.recommend(everyone, dataset, k=10, filter_viewed=True))
    )
