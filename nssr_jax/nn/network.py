"""The forward pass of any learned model: tables, then the item tower, then the encoder."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int, UInt32

from nssr_jax.data.batch import Batch
from nssr_jax.data.event_types import MAX_TYPES
from nssr_jax.nn.towers import EMBEDDING_INIT
from nssr_jax.ops.modules import Blueprint
from nssr_jax.ops.products import pairwise_scores, rows_times
from nssr_jax.ops.relative import GAP_BINS, gap_bins

Weights = dict[str, Any]
TABLES = ("items", "inputs", "users")
OPTIONAL = {"from_features", "types", "gaps"}  # a warm start can add these


@dataclass(frozen=True)
class Network:
    """Queries are scored against the tower's vectors for the `items` table.

    With `own_inputs`, histories are embedded through a second table, `inputs`. A `personal` network appends
    a row of `users` to each query, or zeros for an unknown user, and a `biased` one appends a 1. The repeat
    term's weights, if it has any `repeat_terms`, are linear in the query.

    Where the weights have them, a linear map of the items' fixed `features` is added to their rows, and a
    vector for each event's type, and for the gap before it, to the encoder's input.
    """

    encoder: Blueprint
    tower: Blueprint
    own_inputs: bool
    personal: bool
    biased: bool
    repeat_terms: int
    gaps: bool

    @property
    def query_dim(self) -> int:
        return self.tower.dim

    @partial(jax.jit, static_argnums=(0, 1, 2, 3, 4, 5))
    def initial_weights(
        self, n_items: int, n_inputs: int, n_users: int, features: int, typed: bool, seed: UInt32[Array, ""]
    ) -> Weights:
        rngs = nnx.Rngs(jax.random.key(seed, impl="unsafe_rbg"))  # compiles far faster than the default
        weights: Weights = {"encoder": self.encoder.parameters(rngs), "tower": self.tower.parameters(rngs)}
        if terms := self.repeat_terms:
            weights["repeats"] = {"kernel": jnp.zeros((terms, self.query_dim)), "bias": jnp.zeros(terms)}
        dim = self.encoder.dim
        shapes = (n_items, self.query_dim), (n_inputs, dim), (n_users, dim)
        tables = dict(zip(TABLES, shapes, strict=True))
        weights |= {name: EMBEDDING_INIT(rngs.params(), size) for name, size in tables.items() if size[0]}
        if features:
            weights["from_features"] = EMBEDDING_INIT(rngs.params(), (features, self.query_dim))
        bins = {"types": MAX_TYPES * typed, "gaps": GAP_BINS * self.gaps}
        return weights | {name: jnp.zeros((count, dim)) for name, count in bins.items() if count}

    def read_ids(self, batch: Batch) -> dict[str, Int[Array, "*rows length"]]:
        """The rows that the encoder reads, by role."""
        return {"inputs": batch.items} | ({"users": batch.users} if self.personal else {})

    def table_of(self, role: str) -> str:
        return role if role == "users" or (role == "inputs" and self.own_inputs) else "items"

    def look_up(self, weights: Weights, ids: dict[str, Array]) -> dict[str, Float[Array, "... dim"]]:
        return {role: weights[self.table_of(role)][rows] for role, rows in ids.items()}

    def vectors(self, weights: Weights, rows: dict[str, Array], ids: dict[str, Array]) -> dict[str, Array]:
        """Looked-up rows, after the tower."""
        roles = [role for role in rows if self.table_of(role) == "items"]
        rows = rows | {role: self._towered(weights, rows[role], ids[role], ids[role]) for role in roles}
        return rows | {"inputs": rows["inputs"][..., : self.encoder.dim]}  # less a shared table's bias

    def item_vectors(self, weights: Weights, n_items: int) -> Float[Array, "items query_dim"]:
        return self._towered(weights, weights["items"][:n_items], jnp.arange(n_items), slice(n_items))

    def _towered(self, weights: Weights, rows: Array, ids: Array, places: Array | slice) -> Array:
        if (features := weights.get("features")) is not None:
            rows += rows_times(features[places], weights["from_features"])
        return self.tower.module(weights.get("tower", {}))(rows, ids)

    def queries(
        self, weights: Weights, vectors: dict[str, Array], batch: Batch, seed: UInt32[Array, ""] | None = None
    ) -> Float[Array, "rows length query_dim"]:
        """`seed` feeds dropout, in training."""
        inputs = vectors["inputs"]
        if "types" in weights and batch.event_types is not None:
            inputs += weights["types"][batch.event_types]
        if self.gaps and batch.times is not None:
            seconds = jnp.diff(batch.times, prepend=0) * batch.reaches_back(1)
            inputs += weights["gaps"][gap_bins(seconds)]
        parts = [self.encoder.encode(weights.get("encoder", {}), inputs, batch, seed)]
        if self.personal:
            parts.append(jnp.where(batch.users[..., None] >= 0, vectors["users"], 0))
        if self.biased:
            parts.append(jnp.ones_like(parts[0][..., :1]))
        return jnp.concatenate(parts, -1)

    def repeat_weights(self, weights: Weights, queries: Array) -> Float[Array, "terms tokens"]:
        return pairwise_scores(weights["repeats"]["kernel"], queries) + weights["repeats"]["bias"][:, None]

    def inputs(self, weights: Weights, batch: Batch) -> dict[str, Float[Array, "rows length dim"]]:
        return self.vectors(weights, self.look_up(weights, ids := self.read_ids(batch)), ids)

    def __call__(self, weights: Weights, batch: Batch) -> Float[Array, "rows length outputs"]:
        """Each token's query, followed by the repeat term's weights."""
        queries = self.queries(weights, self.inputs(weights, batch), batch)
        if not self.repeat_terms:
            return queries
        return jnp.concatenate(
            [queries, self.repeat_weights(weights, queries).T.reshape(*batch.items.shape, -1)], -1
        )
