"""`check_model`: what every model must do, ours and yours."""

import tempfile

import jax
import numpy as np

from nssr_jax.data.log import DAY, Log
from nssr_jax.data.packing import lay_out
from nssr_jax.data.sequences import Histories
from nssr_jax.data.splits import Split, leave_one_out
from nssr_jax.evaluation.metrics import evaluate
from nssr_jax.models.base import Model
from nssr_jax.models.sequential import LearnedModel
from nssr_jax.ops import device
from nssr_jax.serving.recommender import Recommender, load
from nssr_jax.train.loop import fit

USERS, GROUPS, GROUP_SIZE, EVENTS = 160, 8, 8, 7
EPOCHS = (10, 100)  # the second if the first is too few
LEAST_HITS = 0.5  # chance is one in GROUPS


class CheckFailed(AssertionError, ValueError):
    """A model broke one of the rules of `check_model`."""


def check_model(model: Model) -> None:
    """Raise `CheckFailed` unless the model is causal, independent of its batch, learns, and saves and loads.

    Args:
        model: Its settings, such as `Sequential(encoder="mine", dim=16, max_len=12)`. Small ones are quick.
    """
    split = leave_one_out(_grouped_log())
    if isinstance(model, LearnedModel):
        _check_encoder(model)
    for epochs in EPOCHS:
        fitted = fit(model, split.train, epochs=epochs, progress=False)
        hits = evaluate(fitted, split.test, [GROUP_SIZE])[f"hit@{GROUP_SIZE}"]
        if hits >= LEAST_HITS or not fitted.epochs:  # a count, such as Pop, need not be personal
            break
    else:
        raise CheckFailed(
            f"{model.name} does not learn that users keep to groups of items: it hits {hits:.0%}"
        )
    _check_lists(fitted, split)


def _check_encoder(model: LearnedModel) -> None:
    rng, length = np.random.default_rng(0), model.max_len
    # Random weights, since a layer that starts at zero could hide a leak.
    shapes = jax.eval_shape(lambda: model.initial_weights(2 * length, 3, 0))
    weights = jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype(leaf.dtype), shapes)
    size = max(1, length // 3)
    lengths = np.array([size, min(length, size + 1), size])
    packed = model.network.encoder.packed and lengths[:2].sum() <= length
    starts, items = (
        np.array([0, size if packed else length, 2 * length]),
        rng.integers(length, size=lengths.sum()),
    )
    times = np.arange(len(items)) * DAY if model.encodes_times else None
    batch = lay_out(Histories(items, lengths, np.arange(3), times), starts, (3, length))
    outputs = np.asarray(_forward(model.network, weights, batch))

    def require_unmoved(changed: np.ndarray, watched: np.ndarray, fault: str) -> None:
        other = batch._replace(items=batch.items + length * changed)
        if batch.times is not None:
            other = other._replace(times=batch.times + 10**6 * changed)
        if not np.allclose(
            np.asarray(_forward(model.network, weights, other))[watched], outputs[watched], 1e-4, 1e-5
        ):
            raise CheckFailed(f"{model.name} {fault}")

    if not np.isfinite(outputs).all():
        raise CheckFailed(f"{model.name} gives NaN or infinite queries")
    second, third = batch.segments == 2, batch.segments == 3
    for age in () if model.mask_share else sorted({0, size // 2, size - 1}):  # a cloze task reads both ways
        later = second & (batch.positions <= age)
        require_unmoved(later, second & ~later, "looks ahead: a query depends on the events after it")
    require_unmoved(third, batch.mask & ~third, "mixes users: a query depends on other rows of the batch")
    mixes = "mixes users in a row: follow batch.segments, or do not declare packed = True"
    require_unmoved(batch.segments == 1, second, mixes)
    require_unmoved(second, batch.segments == 1, mixes)


_forward = device.jit(lambda network, weights, batch: network(weights, batch))


def _check_lists(fitted: Recommender, split: Split) -> None:
    name, log = fitted.model.name, split.test.history
    histories = fitted.histories_of(log).take(np.arange(16))
    histories = histories.where(histories.ages() <= histories.owners() % EVENTS)
    together = fitted.ranker.all_scores(histories)
    alone = np.concatenate([fitted.ranker.all_scores(histories.take(np.array([n]))) for n in range(16)])
    rounding = 0.05 if getattr(fitted.model, "dtype", "") == "bfloat16" else 1e-4
    if not np.allclose(alone, together, 0, rounding * np.abs(together).max()):
        raise CheckFailed(f"{name} scores a history differently alone and among others")
    with tempfile.TemporaryDirectory() as folder:
        fitted.save(folder)
        loaded = load(folder)
    if loaded.model != fitted.model or not np.allclose(
        loaded.ranker.all_scores(histories), together, atol=1e-5
    ):
        raise CheckFailed(f"{name} is another model once it is saved and loaded")


def _grouped_log() -> Log:
    """Each user has items of one group, a day apart."""
    rng, users = np.random.default_rng(0), np.arange(USERS).repeat(EVENTS)
    members = rng.permuted(np.tile(np.arange(GROUP_SIZE), (USERS, 1)), axis=1)[:, :EVENTS]
    ids = (np.array([f"{n:03}" for n in range(count)], object) for count in (USERS, GROUPS * GROUP_SIZE))
    times = np.tile(np.arange(EVENTS), USERS) * DAY
    return Log.from_indices(next(ids), next(ids), users, users % GROUPS * GROUP_SIZE + members.ravel(), times)
