"""Epochs of steps, and the state that they advance."""

import time
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, UInt32

from nssr_jax.data.log import Log
from nssr_jax.models.base import Weights
from nssr_jax.models.objectives import Popularity
from nssr_jax.models.sequential import LearnedModel
from nssr_jax.ops import device, sharding, threads
from nssr_jax.train.batches import Batches, Epoch
from nssr_jax.train.step import Data, Point, Step
from nssr_jax.train.unseen import Unseen

# The weights delivered are a running average that leans on the last tenth or so of training. That does
# what a decaying rate does, but needs no end fixed in advance, so training can stop or go on at any epoch.
AVERAGE_EVERY = 8
AVERAGE_RECENCY = 9


class State(NamedTuple):
    weights: Weights
    moments: optax.OptState
    average: Weights


class Spans(NamedTuple):
    """Runs of steps, after each of which the weights enter the average with a share."""

    firsts: Int[np.ndarray, " spans"]
    ends: Int[np.ndarray, " spans"]
    shares: Float[np.ndarray, " spans"]

    @classmethod
    def of(cls, steps: int, epochs_done: int) -> "Spans":
        ends = np.arange(steps, 0, -AVERAGE_EVERY, dtype=np.int32)[::-1]
        shares = AVERAGE_RECENCY / (epochs_done * len(ends) + np.arange(len(ends)) + AVERAGE_RECENCY)
        return cls(np.maximum(ends - AVERAGE_EVERY, 0), ends, shares.astype(np.float32))


_norm = jax.jit(optax.tree.norm)
_copy = jax.jit(partial(jax.tree.map, jnp.copy))
_blend = jax.jit(optax.incremental_update, donate_argnums=1)
_sums = device.jit(Step.sums, threaded=True)
_update = device.jit(Step.update, donate=True)
_prepare = device.jit(Step.prepare)


@device.jit
def _begin(step: Step, weights: Weights) -> tuple[Weights, optax.OptState]:
    """A copy, since steps overwrite their weights."""
    return sharding.like_weights((jax.tree.map(jnp.copy, weights), step.optimizer().init(weights)))


def whole_epoch(
    step: Step,
    state: State,
    data: Data,
    rows: Int[Array, "steps microbatches rows"],
    seeds: UInt32[Array, "steps microbatches"],
    spans: Spans,
) -> tuple[State, Float[Array, " spans"]]:
    """All steps without leaving the device, and each span's summed loss."""

    def take_step(index: Int[Array, ""], so_far: tuple[Point, Array]) -> tuple[Point, Array]:
        point, total = so_far
        point, loss = step.update(
            point, [step.sums(point.weights, point.prepared, data, rows[index], seeds[index])], data.features
        )
        return point, total + loss

    def take_span(so_far: tuple[Point, Weights], span: Any) -> tuple[tuple[Point, Weights], Array]:
        (point, average), zero = so_far, jnp.zeros((), state.weights["items"].dtype)
        point, loss = jax.lax.fori_loop(span.firsts, span.ends, take_step, (point, zero))
        return (point, optax.incremental_update(point.weights, average, span.shares)), loss

    start = Point(state.weights, state.moments, step.prepare(state.weights, data.features))
    (point, average), losses = jax.lax.scan(take_span, (start, state.average), spans)
    return sharding.like_weights(State(point.weights, point.moments, average)), sharding.replicated(losses)


_whole_epoch = device.jit(whole_epoch, donate=True)


class Trainer:
    """The state stays on the mesh. Unless it `keeps_state`, an epoch uses up the state given."""

    def __init__(
        self,
        model: LearnedModel,
        log: Log,
        seed: int,
        mesh: Mesh | None = None,
        features: np.ndarray | None = None,
    ) -> None:
        self.step, self.seed, self.mesh = Step.of(model, log.n_items), seed, mesh
        self.keeps_state = log.n_items <= sharding.BLOCK_ROWS
        with sharding.using(mesh):
            self.batches = Batches(model, log)
            self.threads = min(threads.count(), self.batches.most_threads, self.batches.shape[1])
            unseen = Unseen.of(log.histories) if model.unseen_negatives else None
            self._tokens, self._popularity, self._fixed = sharding.spread(
                (
                    self.batches.tokens,
                    Popularity.of(log.item_counts()),
                    {"features": features, "unseen": unseen},
                )
            )
            self.batches.tokens = self._tokens  # so that only one copy is kept

    def placed[Tree](self, tree: Tree) -> Tree:
        with sharding.using(self.mesh):
            return sharding.spread(tree)

    def whole(self, weights: Weights) -> Weights:
        return weights if self.mesh is None else sharding.gather(weights, self.step.n_items)

    def initial_state(self, weights: Weights) -> State:
        """From `placed` weights."""
        with sharding.using(self.mesh):
            copy, moments = _begin(self.step, weights)
        return State(copy, moments, weights)

    def compile(self, weights: Weights) -> float:
        """Compile the step by taking one that is thrown away, and return the seconds spent."""
        started, spans = time.perf_counter(), Spans.of(self.batches.steps, 0)
        first_step = spans._replace(ends=np.where(spans.firsts == 0, 1, spans.firsts))
        self._run(self.initial_state(weights), self.batches.epoch(np.random.default_rng(0)), first_step)
        return time.perf_counter() - started

    def run_epoch(self, state: State, number: int) -> tuple[State, float]:
        """The state after epoch `number` (from 1), and the mean loss a position."""
        epoch = self.batches.epoch(np.random.default_rng([self.seed, number]))
        state, loss = self._run(state, epoch, Spans.of(self.batches.steps, number - 1))
        if not (np.isfinite(loss) and np.isfinite(_norm(state.weights))):
            raise FloatingPointError("the loss or the weights are not finite")
        return state, loss

    def _run(self, state: State, epoch: Epoch, spans: Spans) -> tuple[State, float]:
        with sharding.using(self.mesh):
            # The average may be the best weights so far.
            state = _copy(state) if self.keeps_state else state._replace(average=_copy(state.average))
            targets, in_same_basket = sharding.spread((epoch.targets, epoch.in_same_basket))
            run = self._in_threads if self.threads > 1 else partial(_whole_epoch, self.step)
            data = Data(self._tokens, targets, self._popularity, in_same_basket, **self._fixed)
            state, losses = jax.block_until_ready(run(state, data, epoch.rows, epoch.seeds, spans))
        return state, float(np.sum(losses, dtype=float)) / self.batches.positions

    def _in_threads(
        self, state: State, data: Data, rows: np.ndarray, seeds: np.ndarray, spans: Spans
    ) -> tuple[State, list[Array]]:
        """`whole_epoch`, with each step's microbatches shared out among a CPU's cores."""
        spare = (0, -rows.shape[1] % self.threads)
        rows = np.pad(rows, ((0, 0), spare, (0, 0)), constant_values=self.batches.empty_row)
        rows = rows.reshape(len(rows), self.threads, -1, rows.shape[2])
        seeds = np.pad(seeds, ((0, 0), spare)).reshape(rows.shape[:3])
        point = Point(state.weights, state.moments, _prepare(self.step, state.weights, data.features))
        average, losses = state.average, []
        for first, end, share in zip(*spans, strict=True):
            for index in range(first, end):
                tasks = [
                    (point.weights, point.prepared, data, *own)
                    for own in zip(rows[index], seeds[index], strict=True)
                ]
                sums = list(threads.each(lambda task: _sums(self.step, *task), tasks))
                point, loss = _update(self.step, point, sums, data.features)
                losses.append(loss)
            average = _blend(point.weights, average, share) if end > first else average
        return State(point.weights, point.moments, average), losses
