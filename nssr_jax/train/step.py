"""One step of training: gradients summed over cache-sized pieces, then one pass over the weights."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, UInt32

from nssr_jax import sharding
from nssr_jax.models.base import Weights
from nssr_jax.models.learned import LearnedModel
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.noise import Noise

WARMUP_STEPS = 50


class Point(NamedTuple):
    """What one step hands to the next. `prepared` is what the loss needs of the whole item table."""

    weights: Weights
    moments: optax.OptState
    prepared: Any


class Sums(NamedTuple):
    """The loss and its gradients over some positions.

    `by_vector` is the gradient by each lookup of `items`. Where the table is smaller than that, `items` is
    None and `by_vector` is summed into the table's shape.
    """

    loss: Float[Array, ""]
    positions: Int[Array, ""]
    by_encoder: Weights
    by_prepared: Any
    items: Int[Array, "*lookups"] | None
    by_vector: Float[Array, "*lookups dim"]


def optimizer(model: LearnedModel) -> optax.GradientTransformation:
    rate = optax.linear_schedule(model.learning_rate / WARMUP_STEPS, model.learning_rate, WARMUP_STEPS)
    matrices = partial(jax.tree.map, lambda array: array.ndim > 1)
    return optax.adamw(rate, b2=0.98, weight_decay=model.weight_decay, mask=matrices)


def piece_sums(
    model: LearnedModel,
    weights: Weights,
    prepared: Any,
    cells: Int[Array, "4 pieces rows width"],
    seeds: UInt32[Array, " pieces"],
    n_items: Int[Array, ""],
) -> Sums:
    table, cells = weights["items"], sharding.by_rows(cells)

    def look_up(batch: Batch, targets: Int[Array, "rows width"], noise: Noise) -> Int[Array, "n rows width"]:
        return jnp.concatenate([batch.items[None], model.candidates(targets, n_items, noise)])

    def add_piece(sums: Any, piece: Any) -> tuple[Any, Any]:
        (totals, by_table), (batch, targets, seed) = sums, piece
        items = look_up(batch, targets, noise := Noise(seed))

        def loss(encoder: Weights, prepared: Any, vectors: Float[Array, "n rows width dim"]) -> Array:
            queries = model.encoder(encoder)(vectors[0], batch, noise)
            return model.loss(queries, vectors[1:], batch.segments > 0, prepared)

        # Differentiating by the rows looked up, not by the table, keeps a piece's cost free of its size.
        value, (*shared, by_vector) = jax.value_and_grad(loss, (0, 1, 2))(
            weights["encoder"], prepared, table[items]
        )
        totals = optax.tree.add(totals, (value, *shared))
        if by_table is None:
            return (totals, None), (items, by_vector)
        return (totals, by_table.at[items].add(by_vector)), None

    lookups = jax.eval_shape(lambda: look_up(Batch(*cells[:3]), cells[3], Noise(seeds[0]))).size
    totals = jnp.zeros((), table.dtype), weights["encoder"], prepared
    zeros = optax.tree.zeros_like((totals, table if len(table) <= lookups else None))
    ((loss, *shared), by_table), by_lookup = jax.lax.scan(
        add_piece, zeros, (Batch(*cells[:3]), cells[3], seeds)
    )
    return Sums(loss, jnp.count_nonzero(cells[2]), *shared, *by_lookup or (None, by_table))


def gradient(model: LearnedModel, weights: Weights, lanes: list[Sums]) -> Weights:
    """The gradient of equation 18, with its penalty, from the sums of a step's lanes."""
    by_encoder, by_prepared = jax.tree.map(
        lambda *parts: sum(parts), *[(s.by_encoder, s.by_prepared) for s in lanes]
    )
    (by_table,) = jax.vjp(model.prepare, weights["items"])[1](by_prepared)
    for sums in lanes:
        by_table = (
            by_table + sums.by_vector if sums.items is None else by_table.at[sums.items].add(sums.by_vector)
        )
    total = sharding.like_weights({"items": by_table, "encoder": by_encoder})
    return optax.tree.add_scale(total, 2 * model.penalty, weights) if model.penalty else total


def update(model: LearnedModel, point: Point, lanes: list[Sums]) -> tuple[Point, Float[Array, ""]]:
    """The next point, and the step's summed loss."""
    mean = optax.tree.scale(1 / sum(sums.positions for sums in lanes), gradient(model, point.weights, lanes))
    updates, moments = optimizer(model).update(mean, point.moments, point.weights)
    weights, moments = sharding.like_weights((jax.tree.map(jnp.add, point.weights, updates), moments))
    return Point(weights, moments, model.prepare(weights["items"])), jnp.sum(
        jnp.stack([s.loss for s in lanes])
    )


def steps(
    model: LearnedModel,
    point: Point,
    cells: Int[Array, "4 steps pieces rows width"],
    seeds: UInt32[Array, "steps pieces"],
    count: Int[Array, ""],
    n_items: Int[Array, ""],
) -> tuple[Point, Float[Array, ""]]:
    """The first `count` steps of one lane without leaving the device, and their summed loss."""

    def step(index: Int[Array, ""], so_far: tuple[Point, Array]) -> tuple[Point, Array]:
        point, total = so_far
        sums = piece_sums(model, point.weights, point.prepared, cells[:, index], seeds[index], n_items)
        point, loss = update(model, point, [sums])
        return point, total + loss

    return jax.lax.fori_loop(0, count, step, (point, jnp.zeros((), point.weights["items"].dtype)))
