"""One step of training: gradients summed over cache-sized pieces, then one update."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, UInt32

from nssr_jax.devices import jit_model
from nssr_jax.models.base import Weights
from nssr_jax.models.learned import LearnedModel
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.noise import Noise

WARMUP_STEPS = 50


class Sums(NamedTuple):
    """The loss and its gradient, summed over some positions."""

    loss: Float[Array, ""]
    positions: Int[Array, ""]
    gradient: Weights


def optimizer(model: LearnedModel) -> optax.GradientTransformation:
    rate = optax.linear_schedule(model.learning_rate / WARMUP_STEPS, model.learning_rate, WARMUP_STEPS)
    matrices = partial(jax.tree.map, lambda array: array.ndim > 1)
    return optax.adamw(rate, b2=0.98, weight_decay=model.weight_decay, mask=matrices)


@jit_model
def gradients(
    model: LearnedModel,
    weights: Weights,
    cells: Int[Array, "4 pieces rows width"],
    seeds: UInt32[Array, " pieces"],
) -> Sums:
    table = weights["items"]
    prepared, back_to_table = jax.vjp(model.prepare, table)

    def add_piece(sums: Any, piece: Any) -> tuple[Any, None]:
        batch, targets, seed = piece
        noise = Noise(seed)
        items = jnp.concatenate([batch.items[None], model.candidates(targets, len(table), noise)])

        def loss(encoder: Weights, prepared: Any, vectors: Float[Array, "n rows width dim"]) -> Array:
            queries = model.encoder(encoder)(vectors[0], batch, noise)
            return model.loss(queries, vectors[1:], batch.segments > 0, prepared)

        # Differentiating by the rows looked up, not by the table, keeps a piece's cost free of its size.
        value, (*shared, by_vector) = jax.value_and_grad(loss, (0, 1, 2))(
            weights["encoder"], prepared, table[items]
        )
        return (optax.tree.add(sums[0], (value, *shared)), sums[1].at[items].add(by_vector)), None

    zeros = optax.tree.zeros_like(((jnp.zeros((), table.dtype), weights["encoder"], prepared), table))
    pieces = (Batch(*cells[:3]), cells[3], seeds)
    ((loss, by_encoder, by_prepared), by_table), _ = jax.lax.scan(add_piece, zeros, pieces)
    gradient = {"items": by_table + back_to_table(by_prepared)[0], "encoder": by_encoder}
    return Sums(loss, jnp.count_nonzero(cells[2]), gradient)


@partial(jax.jit, static_argnums=0, donate_argnums=(1, 2))
def update(
    model: LearnedModel, weights: Weights, moments: optax.OptState, lanes: list[Sums]
) -> tuple[Weights, optax.OptState, Float[Array, ""]]:
    """The next weights and optimiser state, and the step's summed loss."""
    total = jax.tree.map(lambda *parts: sum(parts), *lanes)
    gradient = total.gradient
    if model.penalty:
        gradient = optax.tree.add_scale(gradient, 2 * model.penalty, weights)
    updates, moments = optimizer(model).update(
        optax.tree.scale(1 / total.positions, gradient), moments, weights
    )
    return jax.tree.map(jnp.add, weights, updates), moments, total.loss
