"""One step of training: gradients summed over microbatches, then one pass over the weights."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, UInt32

from nssr_jax.data.batch import Batch
from nssr_jax.models.base import Weights
from nssr_jax.models.objectives import Objective, Popularity, Predictions
from nssr_jax.models.sequential import LearnedModel
from nssr_jax.nn import repeats
from nssr_jax.nn.network import TABLES, Network
from nssr_jax.ops import sharding
from nssr_jax.train import cloze
from nssr_jax.train.unseen import Unseen

WARMUP_STEPS = 50

Features = Float[Array, "items features"] | None  # fixed, so kept apart from the weights that learn


class Point(NamedTuple):
    """What one step hands to the next. `prepared` is what the loss needs of the whole item table."""

    weights: Weights
    moments: optax.OptState
    prepared: Any


class Data(NamedTuple):
    """All the rows of an epoch, which stay on the device."""

    tokens: Batch
    targets: Int[Array, "all_rows length"]
    popularity: Popularity
    in_same_basket: Bool[Array, "all_rows length"] | None = None
    features: Features = None
    unseen: Unseen | None = None


class Sums(NamedTuple):
    """The loss and its gradients over some positions.

    A table that is smaller than its lookups has its gradient summed in `by_table`. For a larger one,
    `by_lookup` has each role's ids and the gradients by their rows.
    """

    loss: Float[Array, ""]
    positions: Int[Array, ""]
    by_layers: Weights
    by_prepared: Any
    by_table: Weights
    by_lookup: dict[str, tuple[Int[Array, "*lookups"], Float[Array, "*lookups dim"]]]


@dataclass(frozen=True)
class Step:
    """All that a compiled step depends on. It holds the encoder and the loss themselves, not their names."""

    model: LearnedModel
    network: Network
    objective: Objective
    n_items: int

    @classmethod
    def of(cls, model: LearnedModel, n_items: int) -> "Step":
        return cls(model, model.network, model.objective, n_items)

    def optimizer(self) -> optax.GradientTransformation:
        model, matrices = self.model, partial(jax.tree.map, lambda array: array.ndim > 1)
        rate = optax.linear_schedule(model.learning_rate / WARMUP_STEPS, model.learning_rate, WARMUP_STEPS)
        return optax.adamw(rate, b2=0.98, weight_decay=model.weight_decay, mask=matrices)

    def prepare(self, weights: Weights, features: Features = None) -> Any:
        return self.objective.prepare(
            self.network.item_vectors(weights | {"features": features}, self.n_items)
        )

    def loss(
        self, layers: Weights, predictions: Predictions, batch: Batch, in_same_basket: Array | None = None
    ) -> Float[Array, ""]:
        if self.network.repeat_terms:
            weights, ids = self.network.repeat_weights(layers, predictions.queries), predictions.ids
            if in_same_basket is not None:  # the vectors alone must explain what goes together
                weights = jnp.where(in_same_basket.reshape(1, -1), 0, weights)
            terms = repeats.in_rows(weights, batch, ids["targets"], ids["negatives"])
            predictions = predictions._replace(repeat_terms=terms)
        total = self.objective.total(predictions)
        if jnp.ndim(total):
            raise ValueError(f"the {self.model.loss} loss must return one number: sum it where mask is true")
        # Moving the queries to later targets, not the reverse, looks each target and negative up once.
        for lag in range(1, self.model.horizon):
            queries = jnp.roll(predictions.queries, lag, 1)
            total += self.objective.total(predictions._replace(queries=queries, mask=batch.reaches_back(lag)))
        return total

    def sums(
        self,
        weights: Weights,
        prepared: Any,
        data: Data,
        rows: Int[Array, "microbatches rows"],
        seeds: UInt32[Array, " microbatches"],
    ) -> Sums:
        network, layers = self.network, {name: weights[name] for name in weights if name not in TABLES}
        dealt = jax.tree.map(lambda x: x[rows], (data.tokens, data.targets, data.in_same_basket))
        batches, all_targets, all_same = sharding.by_rows(dealt)
        all_columns = None
        if self.model.mask_share:
            mask_all = jax.vmap(partial(cloze.masked, self.model.mask_share))
            batches, all_targets, all_columns = mask_all(batches, all_targets, seeds)

        def ids_of(batch: Batch, targets: Array, seed: Array) -> dict[str, Array]:
            ids = network.read_ids(batch) | self.objective.draw(targets.clip(0), data.popularity, seed)
            if data.unseen is not None:
                ids["negatives"] = data.unseen.redraw(ids["negatives"], batch.users, self.n_items, seed)
            return ids

        def add_microbatch(sums: Any, microbatch: Any) -> tuple[Any, Any]:
            (totals, by_table), (batch, targets, same, columns, seed) = sums, microbatch
            ids = ids_of(batch, targets, seed)

            def loss(layers: Weights, prepared: Any, looked_up: dict[str, Array]) -> Float[Array, ""]:
                vectors = network.vectors(layers | {"features": data.features}, looked_up, ids)
                queries = network.queries(layers, vectors, batch, seed)
                predictions = Predictions(queries, batch.mask, ids, vectors, prepared, data.popularity)
                if columns is None:
                    return self.loss(layers, predictions, batch, same)
                queries = jnp.take_along_axis(queries, columns[..., None], 1)
                total = self.loss(layers, predictions._replace(queries=queries, mask=targets >= 0), batch)
                return total * (batch.items.size / columns.size)  # it is later divided by all positions

            # Differentiating by the rows looked up, not by the table, keeps the cost free of its size.
            value, (*shared, by_row) = jax.value_and_grad(loss, (0, 1, 2))(
                layers, prepared, network.look_up(weights, ids)
            )
            by_lookup = {role: (ids[role], by_row[role]) for role in ids}
            summed = {role: by_lookup.pop(role) for role in ids if network.table_of(role) in by_table}
            return (optax.tree.add(totals, (value, *shared)), self._scatter(by_table, summed)), by_lookup

        lookups = Counter[str]()
        for role, ids in jax.eval_shape(ids_of, batches, all_targets, seeds[0]).items():
            lookups[network.table_of(role)] += ids.size
        small = {name: weights[name] for name, count in lookups.items() if len(weights[name]) <= count}
        totals = jnp.zeros((), weights["items"].dtype), layers, prepared
        ((loss, by_layers, by_prepared), by_table), by_lookup = jax.lax.scan(
            add_microbatch,
            optax.tree.zeros_like((totals, small)),
            (batches, all_targets, all_same, all_columns, seeds),
        )
        return Sums(loss, jnp.count_nonzero(batches.segments), by_layers, by_prepared, by_table, by_lookup)

    def gradient(self, weights: Weights, shares: list[Sums], features: Features = None) -> Weights:
        """The gradient of equation 18, with its penalty, from the sums of a step's threads."""
        by_layers, by_prepared, by_table = jax.tree.map(
            lambda *parts: sum(parts), *[(s.by_layers, s.by_prepared, s.by_table) for s in shares]
        )
        (total,) = jax.vjp(partial(self.prepare, features=features), weights)[1](by_prepared)
        total |= {
            name: optax.tree.add(total[name], summed) for name, summed in (by_layers | by_table).items()
        }
        for sums in shares:
            total = self._scatter(total, sums.by_lookup)
        total = sharding.like_weights(total)
        return optax.tree.add_scale(total, 2 * self.model.penalty, weights) if self.model.penalty else total

    def update(self, point: Point, shares: list[Sums], features: Features) -> tuple[Point, Float[Array, ""]]:
        """The next point, and the step's summed loss."""
        mean = optax.tree.scale(
            1 / sum(s.positions for s in shares), self.gradient(point.weights, shares, features)
        )
        updates, moments = self.optimizer().update(mean, point.moments, point.weights)
        weights, moments = sharding.like_weights((jax.tree.map(jnp.add, point.weights, updates), moments))
        return Point(weights, moments, self.prepare(weights, features)), jnp.stack(
            [s.loss for s in shares]
        ).sum()

    def _scatter(self, by_table: Weights, by_lookup: dict[str, tuple[Array, Array]]) -> Weights:
        for role, (ids, by_row) in by_lookup.items():
            name = self.network.table_of(role)
            by_table = by_table | {name: by_table[name].at[ids].add(by_row)}
        return by_table
