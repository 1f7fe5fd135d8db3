"""`fit`: epochs, validation and early stopping."""

import hashlib
import logging
import math
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

import numpy as np
from jax.sharding import Mesh

from nssr_jax.data.holdout import Holdout
from nssr_jax.data.log import Log
from nssr_jax.data.seen import excludes_seen
from nssr_jax.data.splits import FEWEST_USERS
from nssr_jax.data.vocabulary import Vocabulary
from nssr_jax.evaluation.metrics import evaluate
from nssr_jax.models.auto import Auto
from nssr_jax.models.base import Model
from nssr_jax.models.sequential import LearnedModel
from nssr_jax.ops import device
from nssr_jax.serving.recommender import Recommender
from nssr_jax.serving.users import Users
from nssr_jax.train import warm_start as warm
from nssr_jax.train.blending import blended
from nssr_jax.train.checkpoints import Checkpoints, Progress
from nssr_jax.train.trainer import Trainer
from streamgraph import require_count

MAX_EPOCHS = 200
VALIDATION_CUTOFF = 100  # steadier from epoch to epoch than a metric of the first ten
VALIDATION_METRIC = f"ndcg@{VALIDATION_CUTOFF}"
PATIENCE_STEPS = 1000
BLENDED_PATIENCE_STEPS = 250
PATIENCE_EPOCHS = 3

logger = logging.getLogger("nssr_jax")


@dataclass(frozen=True)
class EpochReport:
    """What `on_epoch` is given.

    Args:
        epoch: From 1.
        loss: The mean for a position.
        seconds: Of shuffling and the steps.
        compile_seconds: Spent before the first epoch; 0 in later reports.
        steps: In an epoch.
        positions: Trained on in an epoch.
        metrics: On validation; empty without it.
        validation_seconds: Spent on those.
        best_epoch: The one whose weights would be returned now.
        best_score: Its score on validation.
        last_epoch: Where training stops unless validation improves.
    """

    epoch: int
    loss: float
    seconds: float
    compile_seconds: float
    steps: int
    positions: int
    metrics: dict[str, float]
    validation_seconds: float = 0.0
    best_epoch: int = 0
    best_score: float | None = None
    last_epoch: int = 0

    def __str__(self) -> str:
        shown = [name for name in ("hit@10", VALIDATION_METRIC) if name in self.metrics]
        validation = "".join(f"  {name} {self.metrics[name]:.4f}" for name in shown)
        return f"epoch {self.epoch}  loss {self.loss:.4f}  {self.seconds:.2f} s{validation}"


class Diverged(FloatingPointError):
    """Training stopped on a NaN. `recommender` has the best weights before it, if an epoch had finished."""

    def __init__(self, epoch: int, recommender: Recommender) -> None:
        super().__init__(f"training turned NaN in epoch {epoch}: try a tenth of the learning rate")
        self.recommender = recommender if recommender.epochs else None


def fit(
    model: Model,
    train: Log,
    *,
    valid: Holdout | None = None,
    epochs: int = MAX_EPOCHS,
    seed: int = 0,
    patience: int | None = None,
    validate_every: int = 1,
    exclude_seen: bool | None = None,
    warm_start: Recommender | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_name: str = "checkpoint",
    resume: bool = False,
    mesh: Mesh | None = None,
    on_epoch: Callable[[EpochReport], object] | None = None,
    progress: bool = True,
) -> Recommender:
    """Train a model once.

    Args:
        model: Its settings, such as `NSSR()`.
        train: The events to learn.
        valid: Stop when NDCG@100 on these no longer improves, and return the best weights.
        epochs: At most this many.
        seed: For the initial weights, the shuffling, dropout and negatives.
        patience: Epochs without an improvement before stopping; by default about 1,000 steps' worth.
        validate_every: In epochs.
        exclude_seen: Whether lists leave out the history's items; by default as suits the log.
        warm_start: A recommender to extend, with its weights, items and histories.
        checkpoint: A folder to save progress in.
        checkpoint_name: Tells apart several runs in that folder.
        resume: Whether to continue from there.
        mesh: Devices to spread the work over.
        on_epoch: Called with each `EpochReport`.
        progress: Whether to log each epoch.
    """
    if not isinstance(model, Model):
        raise TypeError(f"expected a model such as NSSR(), not {model!r}")
    run = Run(
        epochs, seed, patience, validate_every, checkpoint, checkpoint_name, resume, mesh, on_epoch, progress
    )
    train, blank = begin(model, train, exclude_seen, warm_start)
    run.tell_features(blank)
    return run.train(blank, train, valid, warm_start)


def begin(
    model: Model,
    log: Log,
    exclude_seen: bool | None,
    earlier: Recommender | None,
    like: Recommender | None = None,
) -> tuple[Log, Recommender]:
    """All the events to learn, and their recommender without its weights, with the features of `like`."""
    if not isinstance(log, Log):
        raise TypeError(f"expected a log, from read_log or split.train, not a {type(log).__name__}")
    log = warm.extended(log, earlier)
    catalogue = warm.catalogue_of(log, earlier)
    if like is not None:
        catalogue = replace(catalogue, vocabulary=like.catalogue.vocabulary)
    elif isinstance(model, LearnedModel) and model.item_features is not False:
        vocabulary = earlier.catalogue.vocabulary if earlier else None
        if vocabulary is None and (model.item_features or log.items):
            vocabulary = Vocabulary.of(catalogue.descriptions, log.histories)
        catalogue = replace(catalogue, vocabulary=vocabulary)
    return log, Recommender(
        model,
        {},
        catalogue,
        Users.of(log, warm.estimated_until(earlier)),
        excludes_seen(exclude_seen, earlier or log),
        reading=log.reading.options if log.reading else earlier.reading if earlier else None,
        saves_histories=earlier is None or earlier.saves_histories,
    )


@dataclass(frozen=True)
class Run:
    """How to train: the arguments of `fit`."""

    epochs: int = MAX_EPOCHS
    seed: int = 0
    patience: int | None = None
    validate_every: int = 1
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_name: str = "checkpoint"
    resume: bool = False
    mesh: Mesh | None = None
    on_epoch: Callable[[EpochReport], object] | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        require_count("epochs", self.epochs)
        require_count("validate_every", self.validate_every)
        require_count("patience", 1 if self.patience is None else self.patience)
        require_count("seed", self.seed, least=0)
        if self.resume and self.checkpoint is None:
            raise ValueError("resume needs the folder of a checkpoint")

    def tell(self, message: str, **extra: object) -> None:
        if self.progress:
            logger.info("%s", message, extra=extra)

    def tell_features(self, blank: Recommender) -> None:
        if (vocabulary := blank.catalogue.vocabulary) is not None:
            ignored = f"; left out as noise: {', '.join(map(repr, vocabulary.ignored))}" * bool(
                vocabulary.ignored
            )
            vectors = f" and {len(vocabulary.vector_axes)} column(s) of vectors" * bool(
                vocabulary.vector_axes
            )
            self.tell(f"item features: {len(vocabulary.terms):,} terms{vectors}{ignored}")
        elif blank.catalogue.items and getattr(blank.model, "item_features", False) is not False:
            self.tell("no item features: nothing in the table tells which items go together")

    @device.explaining_memory()
    def train(
        self,
        blank: Recommender,
        log: Log,
        valid: Holdout | None,
        earlier: Recommender | None,
        start: Recommender | None = None,
    ) -> Recommender:
        """`earlier` is being extended, and gives the first weights unless there is another `start`."""
        start = start or earlier
        model = blank.model
        if not isinstance(model, LearnedModel):
            return replace(blank, weights=model.learn(log))
        if not isinstance(model, Auto):
            return self._descend(model, blank, log, valid, start, PATIENCE_STEPS)
        blank = replace(blank, model=(model := model.looking_ahead(valid, start.model if start else None)))
        # The transformer is there for new items, so those decide when it stops.
        new = valid and valid.first_time()
        judged = (
            (replace(blank, exclude_seen=True), log, new)
            if new and new.users >= FEWEST_USERS
            else (blank, log, valid)
        )

        def with_other_parts(fitted: Recommender) -> Recommender:
            return blended(replace(fitted, exclude_seen=blank.exclude_seen), log, valid, start, earlier)

        try:
            return with_other_parts(self._descend(model, *judged, start, BLENDED_PATIENCE_STEPS))
        except Diverged as error:
            error.recommender = error.recommender and with_other_parts(error.recommender)
            raise

    def _descend(
        self,
        model: LearnedModel,
        blank: Recommender,
        log: Log,
        valid: Holdout | None,
        earlier: Recommender | None,
        patience_steps: int,
    ) -> Recommender:
        features = blank.catalogue.features
        trainer = Trainer(model, log, self.seed, self.mesh, features)
        fixed = {} if features is None else {"features": features}
        steps, positions = trainer.batches.steps, trainer.batches.positions
        patience = self.patience or max(PATIENCE_EPOCHS, math.ceil(patience_steps / steps))
        checkpoints = self._checkpoints(blank, log, valid, earlier, patience)
        weights = trainer.placed(warm.starting_weights(model, log, self.seed, earlier, features))
        compile_seconds = trainer.compile(weights)
        reached = Progress(trainer.initial_state(weights), 0, weights, 0, None)
        del weights  # a large table should go once an epoch has replaced it
        if checkpoints and self.resume:
            reached = checkpoints.restore(reached, trainer)
        if reached.epoch > self.epochs:
            raise ValueError(
                f"the checkpoint in {self.checkpoint} is at epoch {reached.epoch}, past the {self.epochs} "
                "asked for"
            )

        def best() -> Recommender:
            return replace(
                blank, weights=trainer.whole(reached.best_weights) | fixed, epochs=reached.best_epoch
            )

        def last_epoch() -> int:
            out_of_patience = -(-(reached.best_epoch + patience) // self.validate_every) * self.validate_every
            return self.epochs if reached.best_score is None else min(self.epochs, out_of_patience)

        while reached.epoch < last_epoch():
            epoch, started, metrics = reached.epoch + 1, time.perf_counter(), {}
            try:
                state, loss = trainer.run_epoch(reached.state, epoch)
                seconds = time.perf_counter() - started
                if valid is not None and (epoch % self.validate_every == 0 or epoch == self.epochs):
                    current = replace(blank, weights=state.average | fixed)
                    metrics = evaluate(current, valid, (10, VALIDATION_CUTOFF), mesh=self.mesh)
                    del current
            except FloatingPointError:
                if checkpoints and trainer.keeps_state:
                    checkpoints.save(reached)
                raise Diverged(epoch, best()) from None
            validation_seconds = time.perf_counter() - started - seconds
            reached = reached.advanced(state, metrics.get(VALIDATION_METRIC))
            if checkpoints:
                checkpoints.save(reached, only_if_due=epoch < last_epoch())
            report = EpochReport(
                *(epoch, loss, seconds, compile_seconds, steps, positions, metrics, validation_seconds),
                *(reached.best_epoch, reached.best_score, last_epoch()),
            )
            compile_seconds = 0.0
            self.tell(f"{model.name} {report}", report=report, run=f"{model.name}, seed {self.seed}")
            if self.on_epoch:
                self.on_epoch(report)
        return best()

    def _checkpoints(
        self, blank: Recommender, log: Log, valid: Holdout | None, earlier: Recommender | None, patience: int
    ) -> Checkpoints | None:
        if self.checkpoint is None:
            return None
        run = asdict(blank.model) | {
            "model": blank.model.name,
            "data": [
                part.fingerprint() for part in ([log, valid.history, valid.targets] if valid else [log])
            ],
            "seed": self.seed,
            "exclude_seen": blank.exclude_seen,
            # The last epoch is always validated, so a longer run is the same one only if every epoch is.
            "stopping": [patience, self.validate_every, self.epochs if self.validate_every > 1 else None],
            "warm_start": earlier
            and hashlib.sha256(np.asarray(earlier.weights["items"]).tobytes()).hexdigest(),
        }
        defaults = {setting.name: setting.default for setting in fields(blank.model)}
        return Checkpoints(Path(self.checkpoint), self.checkpoint_name, run, defaults)
