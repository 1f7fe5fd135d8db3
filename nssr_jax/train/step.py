"""One step of training: gradients summed over cache-sized pieces, then one pass over the weights."""

from collections import Counter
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
from nssr_jax.objectives import Piece, Popularity

WARMUP_STEPS = 50


class Point(NamedTuple):
    """What one step hands to the next. `prepared` is what the loss needs of the whole item table."""

    weights: Weights
    moments: optax.OptState
    prepared: Any


class Sums(NamedTuple):
    """The loss and its gradients over some positions.

    A table that is smaller than its lookups has its gradient summed in `by_table`. For a larger one,
    `by_lookup` has each role's ids and the gradients by their vectors.
    """

    loss: Float[Array, ""]
    positions: Int[Array, ""]
    by_encoder: Weights
    by_prepared: Any
    by_table: Weights
    by_lookup: dict[str, tuple[Int[Array, "*lookups"], Float[Array, "*lookups dim"]]]


def optimizer(model: LearnedModel) -> optax.GradientTransformation:
    rate = optax.linear_schedule(model.learning_rate / WARMUP_STEPS, model.learning_rate, WARMUP_STEPS)
    matrices = partial(jax.tree.map, lambda array: array.ndim > 1)
    return optax.adamw(rate, b2=0.98, weight_decay=model.weight_decay, mask=matrices)


def piece_sums(
    model: LearnedModel,
    weights: Weights,
    prepared: Any,
    cells: Int[Array, "planes pieces rows width"],
    seeds: UInt32[Array, " pieces"],
    popularity: Popularity,
) -> Sums:
    cells = sharding.by_rows(cells)
    batches, all_targets = Batch(*cells[:-1]), cells[-1].reshape(len(seeds), -1)

    def ids_of(batch: Batch, targets: Int[Array, " cells"], noise: Noise) -> dict[str, Array]:
        negatives = model.objective.draw(targets, popularity, noise)
        drawn = {} if negatives is None else {"negatives": negatives}
        return model.read_ids(batch) | {"targets": targets} | drawn

    def add_piece(sums: Any, piece: Any) -> tuple[Any, Any]:
        (totals, by_table), (batch, targets, seed) = sums, piece
        ids = ids_of(batch, targets, noise := Noise(seed))

        def loss(encoder: Weights, prepared: Any, vectors: dict[str, Array]) -> Float[Array, ""]:
            queries = model.forward(encoder, vectors, batch, noise)
            queries, mask = queries.reshape(len(targets), -1), batch.segments.ravel() > 0
            return model.piece_loss(Piece(queries, mask, ids, vectors, prepared, popularity), batch)

        # Differentiating by the rows looked up, not by the table, keeps a piece's cost free of its size.
        value, (*shared, by_vector) = jax.value_and_grad(loss, (0, 1, 2))(
            weights["encoder"], prepared, model.look_up(weights, ids)
        )
        by_lookup = {role: (ids[role], by_vector[role]) for role in ids}
        summed = {role: by_lookup.pop(role) for role in ids if model.table_of(role) in by_table}
        return (optax.tree.add(totals, (value, *shared)), _scatter(model, by_table, summed)), by_lookup

    lookups = Counter[str]()
    for role, ids in jax.eval_shape(lambda: ids_of(batches, all_targets, Noise(seeds[0]))).items():
        lookups[model.table_of(role)] += ids.size
    small = {name: weights[name] for name, count in lookups.items() if len(weights[name]) <= count}
    totals = jnp.zeros((), weights["items"].dtype), weights["encoder"], prepared
    ((loss, by_encoder, by_prepared), by_table), by_lookup = jax.lax.scan(
        add_piece, optax.tree.zeros_like((totals, small)), (batches, all_targets, seeds)
    )
    return Sums(loss, jnp.count_nonzero(batches.segments), by_encoder, by_prepared, by_table, by_lookup)


def _scatter(model: LearnedModel, by_table: Weights, by_lookup: dict[str, tuple[Array, Array]]) -> Weights:
    for role, (ids, by_vector) in by_lookup.items():
        name = model.table_of(role)
        by_table = by_table | {name: by_table[name].at[ids].add(by_vector)}
    return by_table


def gradient(model: LearnedModel, weights: Weights, lanes: list[Sums]) -> Weights:
    """The gradient of equation 18, with its penalty, from the sums of a step's lanes."""
    by_encoder, by_prepared, by_table = jax.tree.map(
        lambda *parts: sum(parts), *[(s.by_encoder, s.by_prepared, s.by_table) for s in lanes]
    )
    (total,) = jax.vjp(lambda weights: model.objective.prepare(weights["items"]), weights)[1](by_prepared)
    total |= {name: total[name] + summed for name, summed in by_table.items()} | {"encoder": by_encoder}
    for sums in lanes:
        total = _scatter(model, total, sums.by_lookup)
    total = sharding.like_weights(total)
    return optax.tree.add_scale(total, 2 * model.penalty, weights) if model.penalty else total


def update(model: LearnedModel, point: Point, lanes: list[Sums]) -> tuple[Point, Float[Array, ""]]:
    """The next point, and the step's summed loss."""
    mean = optax.tree.scale(1 / sum(sums.positions for sums in lanes), gradient(model, point.weights, lanes))
    updates, moments = optimizer(model).update(mean, point.moments, point.weights)
    weights, moments = sharding.like_weights((jax.tree.map(jnp.add, point.weights, updates), moments))
    return Point(weights, moments, model.objective.prepare(weights["items"])), jnp.sum(
        jnp.stack([s.loss for s in lanes])
    )


def steps(
    model: LearnedModel,
    point: Point,
    cells: Int[Array, "planes steps pieces rows width"],
    seeds: UInt32[Array, "steps pieces"],
    count: Int[Array, ""],
    popularity: Popularity,
) -> tuple[Point, Float[Array, ""]]:
    """The first `count` steps of one lane without leaving the device, and their summed loss."""

    def step(index: Int[Array, ""], so_far: tuple[Point, Array]) -> tuple[Point, Array]:
        point, total = so_far
        sums = piece_sums(model, point.weights, point.prepared, cells[:, index], seeds[index], popularity)
        point, loss = update(model, point, [sums])
        return point, total + loss

    return jax.lax.fori_loop(0, count, step, (point, jnp.zeros((), point.weights["items"].dtype)))
