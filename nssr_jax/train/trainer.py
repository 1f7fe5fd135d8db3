"""Epochs of steps, and the state that they advance."""

import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh

from nssr_jax import sharding
from nssr_jax.data.log import Log
from nssr_jax.devices import in_lanes, jit_model
from nssr_jax.models.base import Weights
from nssr_jax.models.learned import LearnedModel
from nssr_jax.nn.batch import Batch
from nssr_jax.objectives import Popularity
from nssr_jax.train import step
from nssr_jax.train.batches import Batches, Epoch

# The weights delivered are a running average that leans on the last tenth or so of training. That does
# what a decaying rate does, but needs no end fixed in advance, so training can stop or go on at any epoch.
AVERAGE_EVERY = 8
AVERAGE_RECENCY = 9


class State(NamedTuple):
    weights: Weights
    moments: optax.OptState
    average: Weights


_norm = jax.jit(optax.tree.norm)
_blend = jax.jit(optax.incremental_update)
_piece_sums = jit_model(step.piece_sums, in_a_lane=True)
_update = jit_model(step.update, donate=True)
_steps = jit_model(step.steps, donate=True)


@jit_model
def _begin(model: LearnedModel, weights: Weights, moments: optax.OptState) -> step.Point:
    """A copy, since steps overwrite their point."""
    copies = sharding.like_weights(jax.tree.map(jnp.copy, (weights, moments)))
    return step.Point(copies[0], copies[1], model.objective.prepare(weights["items"]))


class Trainer:
    """Between epochs the state is whole, whatever the mesh, so a checkpoint fits any other."""

    def __init__(self, model: LearnedModel, log: Log, seed: int, mesh: Mesh | None = None) -> None:
        self.model, self.seed, self.mesh, self.n_items = model, seed, mesh, log.n_items
        popularity = Popularity.of(log.item_counts())
        self._popularity = jax.device_put(popularity) if mesh is None else popularity
        with sharding.using(mesh):
            self.batches = Batches(model, log)

    def initial_state(self, weights: Weights) -> State:
        return State(weights, jax.jit(step.optimizer(self.model).init)(weights), weights)

    def compile(self, state: State) -> float:
        """Compile the step by taking one that is thrown away, and return the seconds spent."""
        started = time.perf_counter()
        cells = np.ones((len(Batch._fields) + 1, 1, *self.batches.shape), np.int32)
        self._run(state, Epoch(cells, np.zeros(cells.shape[1:4], np.uint32)), 0)
        return time.perf_counter() - started

    def run_epoch(self, state: State, number: int) -> tuple[State, float]:
        """The state after epoch `number` (from 1), and the mean loss a position. `state` stays usable."""
        state, loss = self._run(
            state, self.batches.epoch(np.random.default_rng([self.seed, number])), number - 1
        )
        if not (np.isfinite(loss) and np.isfinite(_norm(state.weights))):
            raise FloatingPointError("the loss or the weights are not finite")
        return state, loss

    def _run(self, state: State, epoch: Epoch, epochs_done: int) -> tuple[State, float]:
        with sharding.using(self.mesh):
            state = state if self.mesh is None else sharding.spread(state)
            point, average, total = _begin(self.model, state.weights, state.moments), state.average, 0.0
            ends = range(len(epoch.seeds), 0, -AVERAGE_EVERY)[::-1]
            for blends, end in enumerate(ends, epochs_done * len(ends)):
                span = slice(max(0, end - AVERAGE_EVERY), end)
                point, loss = self._span(point, Epoch(epoch.cells[:, span], epoch.seeds[span]))
                # Waiting here also keeps collective calls from queueing, which deadlocks simulated devices.
                total += float(loss)
                average = _blend(point.weights, average, AVERAGE_RECENCY / (blends + AVERAGE_RECENCY))
            state = jax.block_until_ready(State(point.weights, point.moments, average))
            state = state if self.mesh is None else sharding.gather(state, self.n_items)
        return state, total / self.batches.positions

    def _span(self, point: step.Point, span: Epoch) -> tuple[step.Point, jax.Array | float]:
        """A few steps, and their summed loss."""
        count, lanes, _ = span.seeds.shape
        if lanes == 1:
            full = np.arange(AVERAGE_EVERY) % count  # one shape for every span
            return _steps(
                self.model, point, span.cells[:, :, 0][:, full], span.seeds[full, 0], count, self._popularity
            )
        losses = []
        for cells, seeds in zip(span.cells.swapaxes(0, 1), span.seeds, strict=True):
            shares = [
                (point.weights, point.prepared, cells[:, lane], seeds[lane], self._popularity)
                for lane in range(lanes)
            ]
            point, loss = _update(
                self.model, point, list(in_lanes(lambda share: _piece_sums(self.model, *share), shares))
            )
            losses.append(loss)
        return point, sum(map(float, losses))
