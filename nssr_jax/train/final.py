"""From a log to the model to deliver, with nothing to tune."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jax.sharding import Mesh

from nssr_jax import storage
from nssr_jax.data.holdout import Holdout
from nssr_jax.data.log import Log
from nssr_jax.data.splits import Protocol, validation
from nssr_jax.evaluation.comparison import Verdict, baselines_for, judge
from nssr_jax.models.auto import Auto
from nssr_jax.models.base import Model
from nssr_jax.serving.recommender import Recommender
from nssr_jax.train.loop import MAX_EPOCHS, VALIDATION_CUTOFF, EpochReport, Run, begin, fit

UNVALIDATED_EPOCHS = 20
GOING_ON = 0.3  # of the validated epochs
REFIT = "refit"  # the second run's checkpoint


@dataclass(frozen=True)
class Delivery:
    """`verdict` compares the model with the baselines on `validation`; both are None without that."""

    recommender: Recommender
    verdict: Verdict | None
    validation: Holdout | None = None

    def save(self, folder: str | os.PathLike[str], *, histories: bool | None = None) -> Recommender:
        """As `Recommender.save`, and without histories it also removes checkpoints with users' vectors."""
        fitted = (
            self.recommender if histories is None else replace(self.recommender, saves_histories=histories)
        )
        fitted.save(folder)
        if not fitted.saves_histories and "users" in fitted.weights:
            storage.remove(Path(folder), Run.checkpoint_name)
            storage.remove(Path(folder), REFIT)
        return fitted


def fit_final(
    model: Model,
    log: Log,
    *,
    hold_out: Protocol | None = None,
    epochs: int | None = None,
    seed: int = 0,
    patience: int | None = None,
    validate_every: int = 1,
    exclude_seen: bool | None = None,
    warm_start: Recommender | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
    mesh: Mesh | None = None,
    on_epoch: Callable[[EpochReport], object] | None = None,
    progress: bool = True,
) -> Delivery:
    """Validate a model on the log's latest events, then train it on all.

    Args:
        model: Its settings, such as `Best.suited_to(log)`.
        log: Every event.
        hold_out: The latest "period", users' last "basket" or "event", or the latest "session"s; by default
            the first of those that has enough users.
        epochs: At most this many; by default 200, or 20 without validation. The rest are as for `fit`.
    """
    run = Run(MAX_EPOCHS if epochs is None else epochs, seed, patience, validate_every, checkpoint)
    run = replace(run, resume=resume, mesh=mesh, on_epoch=on_epoch, progress=progress)
    log, blank = begin(model, log, exclude_seen, warm_start)
    run.tell_features(blank)
    if checkpoint is not None and not resume:
        storage.remove(Path(checkpoint), REFIT)

    # Events that a warm start has already learned would flatter it.
    learned_until = None if warm_start is None else warm_start.catalogue.latest or np.iinfo(np.int64).max - 1
    if (valid := validation(log, hold_out, learned_until)) is None:
        return Delivery(
            replace(run, epochs=epochs or UNVALIDATED_EPOCHS).train(blank, log, None, warm_start), None
        )

    run.tell(f"validating on {valid}")
    log = replace(log, in_order=valid.history.in_order)
    # The blend must not learn that items without events are sure to be taken, as they would be here.
    history = valid.history.compact() if isinstance(model, Auto) else valid.history
    history, past = begin(model, history, blank.exclude_seen, warm_start, blank)
    searched = run.train(past, history, valid, warm_start)
    others = [other for other in baselines_for(log) if other != model]
    baselines = [fit(other, valid.history, exclude_seen=blank.exclude_seen) for other in others]
    verdict = judge(searched, baselines, valid, VALIDATION_CUTOFF)
    again, start = replace(run, epochs=max(searched.epochs, 1), checkpoint_name=REFIT), None
    if isinstance(model, Auto):  # it goes on from the validated weights, and keeps their blend
        again, start = replace(again, epochs=math.ceil(GOING_ON * searched.epochs)), searched
    if searched.epochs:
        run.tell(f"training on all events, for {again.epochs} epochs")
    return Delivery(again.train(blank, log, None, warm_start, start), verdict, valid)
