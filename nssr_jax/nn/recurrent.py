"""GRU4Rec's encoder: a GRU whose state is reset where a new history starts in the row."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from nssr_jax.devices import fence
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.layers import matmul, transpose
from nssr_jax.nn.noise import Noise, dropout


class GRU(nnx.Module):
    """The three thirds of each weight are the reset gate's, the update gate's and the candidate's."""

    def __init__(self, dim: int, rate: float, rngs: nnx.Rngs) -> None:
        self.rate = rate
        self.input, self.recurrent = (
            nnx.Param(nnx.initializers.glorot_uniform()(rngs.params(), (dim, 3 * dim))) for _ in range(2)
        )
        self.bias = nnx.Param(jnp.zeros(3 * dim))

    def __call__(
        self, embedded: Float[Array, "rows width dim"], batch: Batch, noise: Noise | None = None
    ) -> Float[Array, "rows width dim"]:
        rows, width, dim = embedded.shape
        x = dropout(embedded.swapaxes(0, 1).reshape(-1, dim), self.rate, noise)
        inputs = (matmul(x, self.input[...]) + self.bias[...][None]).reshape(width, rows, -1)
        states = _states(self.recurrent[...], inputs, batch.reaches_back(1).T[..., None])
        return dropout(states.swapaxes(0, 1), self.rate, noise)


def _cell(
    state: Float[Array, "rows dim"], inputs: Float[Array, "rows gates"], recurrent: Float[Array, "rows gates"]
) -> Float[Array, "rows dim"]:
    state, new, old = fence((state, jnp.split(inputs, 3, 1), jnp.split(recurrent, 3, 1)))
    reset, update = jax.nn.sigmoid(new[0] + old[0]), jax.nn.sigmoid(new[1] + old[1])
    return fence(update * state + (1 - update) * jnp.tanh(new[2] + reset * old[2]))


@jax.custom_vjp
def _states(
    weight: Float[Array, "dim gates"],
    inputs: Float[Array, "width rows gates"],
    continues: Bool[Array, "width rows 1"],
) -> Float[Array, "width rows dim"]:
    def step(state: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        state = jnp.where(now[1], state, 0)
        state = _cell(state, now[0], state @ weight)
        return state, state

    return jax.lax.scan(step, jnp.zeros_like(inputs[0, :, : len(weight)]), (inputs, continues))[1]


def _remember(weight: Array, inputs: Array, continues: Array) -> tuple[Array, Any]:
    states = _states(weight, inputs, continues)
    return states, (weight, inputs, continues, states)


def _back_through_time(kept: Any, by_states: Array) -> tuple[Array, Array, None]:
    """The weight's gradient is one product after the loop, where autodiff would add one a time step."""
    weight, inputs, continues, states = kept
    before = jnp.where(continues, jnp.roll(states, 1, 0), 0)

    def step(from_later: Array, now: Any) -> tuple[Array, Any]:
        state, given, goes_on, by_output = now
        by_state, by_given, by_recurrent = jax.vjp(_cell, state, given, state @ weight)[1](
            from_later + by_output
        )
        return jnp.where(goes_on, by_state + by_recurrent @ weight.T, 0), (by_given, by_recurrent)

    steps = before, inputs, continues, by_states
    by_inputs, by_recurrent = jax.lax.scan(step, jnp.zeros_like(states[0]), steps, reverse=True)[1]
    by_weight = transpose(before.reshape(-1, len(weight))) @ by_recurrent.reshape(-1, weight.shape[1])
    return by_weight, by_inputs, None


_states.defvjp(_remember, _back_through_time)
