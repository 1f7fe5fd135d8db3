"""`fit`: epochs, validation and early stopping."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from nssr_jax.data.log import Log
from nssr_jax.data.splits import Holdout
from nssr_jax.evaluation import evaluate
from nssr_jax.models.base import Model
from nssr_jax.models.counting import CountingModel
from nssr_jax.models.learned import LearnedModel
from nssr_jax.recommender import Recommender
from nssr_jax.train.trainer import Trainer
from streamgraph.model import require_count

VALIDATION_CUTOFFS = (10, 100)
VALIDATION_METRIC = "ndcg@100"  # steadier from epoch to epoch than a metric of the first ten
PATIENCE_STEPS = 1000
PATIENCE_EPOCHS = 3


@dataclass(frozen=True)
class EpochReport:
    """`seconds` covers shuffling, packing and the steps; `metrics` is empty without validation."""

    epoch: int
    loss: float
    seconds: float
    compile_seconds: float
    steps: int
    positions: int
    metrics: dict[str, float]

    def __str__(self) -> str:
        shown = [name for name in ("hit@10", VALIDATION_METRIC) if name in self.metrics]
        validation = "".join(f"  {name} {self.metrics[name]:.4f}" for name in shown)
        return f"epoch {self.epoch}  loss {self.loss:.4f}  {self.seconds:.2f} s{validation}"


def fit(
    model: Model,
    train: Log,
    *,
    valid: Holdout | None = None,
    epochs: int = 200,
    seed: int = 0,
    patience: int | None = None,
    validate_every: int = 1,
    exclude_seen: bool | None = None,
    on_epoch: Callable[[EpochReport], object] | None = None,
    progress: bool = True,
) -> Recommender:
    """Train `model` for up to `epochs` epochs, reporting each on standard error.

    With `valid`, it stops after `patience` epochs (by default about 1,000 steps' worth) without a better
    NDCG@100 there, and returns the best weights. `exclude_seen` defaults to `train.excludes_seen`.
    """
    require_count("epochs", epochs)
    require_count("seed", seed, least=0)
    require_count("validate_every", validate_every)
    if patience is not None:
        require_count("patience", patience)
    if not isinstance(train, Log):
        raise TypeError(f"expected a log, from read_log or split.train, not a {type(train).__name__}")
    exclude_seen = train.excludes_seen if exclude_seen is None else exclude_seen
    best = Recommender(model, {}, train.item_ids, train.item_counts(), exclude_seen)
    if isinstance(model, CountingModel):
        return replace(best, weights=model.count(train))
    if not isinstance(model, LearnedModel):
        raise TypeError(f"expected a model such as NSSR(), not {model!r}")

    trainer = Trainer(model, train, seed)
    steps, positions = trainer.batches.steps, trainer.batches.positions
    patience = patience or max(PATIENCE_EPOCHS, math.ceil(PATIENCE_STEPS / steps))
    state = trainer.initial_state(model.initial_weights(train.n_items, seed))
    compile_seconds, best_score = trainer.compile(state), -math.inf
    for epoch in range(1, epochs + 1):
        started = time.perf_counter()
        state, loss = trainer.run_epoch(state, epoch)
        seconds = time.perf_counter() - started
        if not math.isfinite(loss):
            raise FloatingPointError(f"the loss is {loss} in epoch {epoch}: lower the learning rate")
        latest, metrics = replace(best, weights=state.average, epochs=epoch), {}
        if valid is None:
            best = latest
        elif epoch % validate_every == 0 or epoch == epochs:
            metrics = evaluate(latest, valid, VALIDATION_CUTOFFS)
            if metrics[VALIDATION_METRIC] > best_score:
                best, best_score = latest, metrics[VALIDATION_METRIC]
        report = EpochReport(epoch, loss, seconds, compile_seconds, steps, positions, metrics)
        compile_seconds = 0.0
        if progress:
            print(model.name, report, file=sys.stderr)
        if on_epoch:
            on_epoch(report)
        if metrics and epoch - best.epochs >= patience:
            break
    return best
