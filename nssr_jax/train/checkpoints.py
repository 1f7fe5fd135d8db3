"""How far a training run has come, and that on disk."""

import secrets
import time
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import jax

from nssr_jax import storage
from nssr_jax.models.base import Weights
from nssr_jax.ops import sharding
from nssr_jax.train import shards
from nssr_jax.train.trainer import State, Trainer

TRAINING_A_SAVE = 20  # train this many times as long as a save takes before the next


class Progress(NamedTuple):
    """Until there is a validation, the best weights are the latest and have no score."""

    state: State
    epoch: int
    best_weights: Weights
    best_epoch: int
    best_score: float | None

    def advanced(self, state: State, score: float | None) -> "Progress":
        """One epoch on."""
        if self.best_score is None or (score is not None and score > self.best_score):
            return Progress(state, self.epoch + 1, state.average, self.epoch + 1, score)
        return self._replace(state=state, epoch=self.epoch + 1)


class Checkpoints:
    """`run` is all that decides the result; a checkpoint of another run is refused.

    `defaults` stand in for the settings that did not exist when a checkpoint was written.
    """

    def __init__(self, folder: Path, kind: str, run: dict[str, Any], defaults: dict[str, Any]) -> None:
        storage.require_ours(folder)
        self._folder, self._kind, self._run, self._defaults = folder, kind, run, defaults
        self._due, self._saved_epoch = 0.0, 0

    def restore(self, fresh: Progress, trainer: Trainer) -> Progress:
        """The saved progress, from any mesh onto the trainer's; or `fresh` if there is none."""
        if not storage.manifest_path(self._folder, self._kind).exists():
            return fresh
        facts, arrays = storage.read(self._folder, self._kind)
        stored = self._defaults | facts["run"]
        if stored["warm_start"] is True and self._run["warm_start"]:  # format 1 cannot tell which
            stored["warm_start"] = self._run["warm_start"]
        if changed := [name for name, value in self._run.items() if stored.get(name) != value]:
            raise ValueError(
                f"the checkpoint in {self._folder} was made with other {', '.join(changed)}: use the same, "
                "or start again without resuming"
            )
        names, layout = _flatten(fresh)
        found: dict[str, Any] = arrays | {
            name: shards.read(self._folder, files, trainer.step.n_items)
            for name, files in facts.get("shards", {}).items()
        }
        state, best_weights = trainer.placed(layout.unflatten([found[name] for name in names]))
        self._saved_epoch = facts["epoch"]
        return Progress(state, facts["epoch"], best_weights, facts["best_epoch"], facts["best_score"])

    def save(self, progress: Progress, only_if_due: bool = False) -> None:
        started, arrays = time.monotonic(), _flatten(progress)[0]
        split = {name: arrays.pop(name) for name in list(arrays) if sharding.is_split(arrays[name])}
        waits = progress.epoch == self._saved_epoch or (only_if_due and started < self._due)
        token = 0 if waits or jax.process_index() else secrets.randbits(64)
        if not (token := sharding.agreed(token) if split else token):
            return
        files = shards.write(self._folder, f"nssr-{self._kind}-{token:016x}", split) if split else {}
        facts = {"run": self._run, "shards": files} | {
            name: getattr(progress, name) for name in ("epoch", "best_epoch", "best_score")
        }
        if not jax.process_index():
            storage.write(self._folder, self._kind, facts, arrays, [*chain.from_iterable(files.values())])
        self._due = time.monotonic() + TRAINING_A_SAVE * (time.monotonic() - started)
        self._saved_epoch = progress.epoch


def _flatten(progress: Progress) -> tuple[dict[str, Any], Any]:
    leaves, layout = jax.tree.flatten_with_path((progress.state, progress.best_weights))
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}, layout
