"""RecTools' models with their authors' settings, listing after each epoch. It runs in their environment."""

from typing import Any

import numpy as np
import pandas as pd
from rectools import Columns
from rectools.dataset import Dataset
from rectools.dataset.context import get_context

from experiments.peers.rectools_models import MODELS, Stopwatch, frame_of, new_model
from experiments.peers.turns import hand_over

SHARED = {"session_max_len": 200, "n_blocks": 2, "n_heads": 1, "lr": 0.001, "batch_size": 128}
# For MovieLens-1M: eSASRec's from the configuration of its paper, and HSTU's from RecTools' tutorial.
RECOMMENDED: dict[str, dict[str, Any]] = {
    "esasrec": MODELS["esasrec"][1] | {"n_factors": 64, "dropout_rate": 0.1, "use_key_padding_mask": True},
    "hstu": {"n_factors": 50, "dropout_rate": 0.2, "loss": "sampled_softmax", "n_negatives": 128}
    | {"lightning_module_kwargs": {"logits_t": 0.05}},
}


def work(events: str, targets: str, lists: str, name: str, device: str) -> None:
    """`targets` has the users to list for, and their targets' times. Each epoch replaces the file `lists`."""
    dataset, (users, times), reports = Dataset.construct(frame_of(*np.load(events))), np.load(targets), []
    asked = pd.DataFrame({Columns.User: users, Columns.Item: 0, Columns.Datetime: pd.to_datetime(times)})
    stopwatch = Stopwatch(lambda **report: reports.append(report))
    model = new_model(MODELS[name][0], SHARED | RECOMMENDED[name], stopwatch, 1, device, "float32")
    context = get_context(asked) if model.require_recommend_context else None
    while True:
        model.fit_partial(dataset, min_epochs=1, max_epochs=1)
        listed = model.recommend(users, dataset, k=10, filter_viewed=True, context=context)
        np.save(lists, listed[[Columns.User, Columns.Item]].to_numpy())
        hand_over(**reports[-1])
