"""Epochs of steps, and the state that they advance."""

import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from nssr_jax.data.log import Log
from nssr_jax.devices import in_lanes
from nssr_jax.models.base import Weights
from nssr_jax.models.learned import LearnedModel
from nssr_jax.train.batches import Batches, Epoch
from nssr_jax.train.step import gradients, optimizer, update

# The weights delivered are a running average that leans on the last tenth or so of training. That does
# what a decaying rate does, but needs no end fixed in advance, so training can stop or go on at any epoch.
AVERAGE_EVERY = 8
AVERAGE_RECENCY = 9


class State(NamedTuple):
    weights: Weights
    moments: optax.OptState
    average: Weights


_copy = jax.jit(lambda tree: jax.tree.map(jnp.copy, tree))
_norm = jax.jit(optax.tree.norm)
_blend = jax.jit(optax.incremental_update)


class Trainer:
    def __init__(self, model: LearnedModel, log: Log, seed: int) -> None:
        self.model, self.seed = model, seed
        self.batches = Batches(model, log)

    def initial_state(self, weights: Weights) -> State:
        return State(weights, jax.jit(optimizer(self.model).init)(weights), weights)

    def compile(self, state: State) -> float:
        """Compile the step by taking one that is thrown away, and return the seconds spent."""
        started = time.perf_counter()
        cells = np.ones((4, 1, *self.batches.shape), np.int32)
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
        weights, moments = _copy((state.weights, state.moments))
        average, losses = state.average, []
        steps, lanes, _ = epoch.seeds.shape
        blends = epochs_done * -(-steps // AVERAGE_EVERY)
        for step in range(steps):
            shares = [(weights, epoch.cells[:, step, lane], epoch.seeds[step, lane]) for lane in range(lanes)]
            sums = list(in_lanes(lambda share: gradients(self.model, *share), shares))
            weights, moments, loss = update(self.model, weights, moments, sums)
            losses.append(loss)
            if (steps - 1 - step) % AVERAGE_EVERY == 0:
                average = _blend(weights, average, AVERAGE_RECENCY / (blends + AVERAGE_RECENCY))
                blends += 1
        state = jax.block_until_ready(State(weights, moments, average))
        return state, float(np.sum(jax.device_get(losses), dtype=np.float64)) / self.batches.positions
