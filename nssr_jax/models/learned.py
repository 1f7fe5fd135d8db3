"""A learned model is an encoder, an item table and a loss."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from nssr_jax import sharding
from nssr_jax.data.log import Log
from nssr_jax.data.packing import lay_out, pack
from nssr_jax.data.sequences import Sequences
from nssr_jax.devices import jit_model, piece_rows
from nssr_jax.models.base import Model, Weights, require_number
from nssr_jax.nn.batch import Batch
from nssr_jax.nn.noise import Noise
from nssr_jax.nn.transformer import EMBEDDING_INIT
from streamgraph.model import require_count

SIZE_LIMITS = {
    "dim": 4096,
    "max_len": 16_384,
    "batch_size": 10**9,
    "blocks": 64,
    "heads": 64,
    "negatives": 65_536,
}
PIECES_A_CALL = 8
MAX_PIECE_ROWS = 32  # more would be mostly empty for one chunk of users


@dataclass(frozen=True, kw_only=True)
class LearnedModel(Model):
    """Its weights are `{"items": the item table, "encoder": the encoder's parameters}`.

    `history="last"` trains on each user's last `max_len` events, as the paper does, and `"all"` on every
    window of that length. `batch_size` counts such windows. `weight_decay` is AdamW's, on matrices only;
    `penalty` is the lambda of equation 18.
    """

    dim: int = 50
    max_len: int = 200
    dropout: float = 0.2
    history: Literal["last", "all"] = "last"
    batch_size: int = 128
    learning_rate: float = 0.004
    weight_decay: float = 0.1
    penalty: float = 0.0

    def __post_init__(self) -> None:
        for name, limit in SIZE_LIMITS.items():
            require_count(name, size := getattr(self, name, 1))
            if size > limit:
                raise ValueError(f"{name} must be at most {limit:,}, not {size:,}")
        require_number("dropout", self.dropout, below=1)
        require_number("learning_rate", self.learning_rate, zero=False)
        require_number("weight_decay", self.weight_decay)
        require_number("penalty", self.penalty)
        if self.history not in ("last", "all"):
            raise ValueError(f"history must be 'last' or 'all', not {self.history!r}")

    @classmethod
    def suited_to(cls, log: Log, **settings: Any) -> Self:
        lengths = log.histories.lengths
        longer = np.quantile(lengths, 0.9)
        max_len = settings.get("max_len", next((length for length in (20, 50, 100) if length >= longer), 200))
        require_count("max_len", max_len)
        # A step passes over the whole item table, so it should train on enough positions to be worth that.
        window = np.clip(lengths - 1, 1, max_len).mean()
        batch_size = max(cls.batch_size, int(max(4096, log.n_items / 8) / window))
        dropout = 0.5 if len(log) < 50 * log.n_items else 0.2
        return cls(
            **{"history": "all", "max_len": max_len, "batch_size": batch_size, "dropout": dropout} | settings
        )

    @abstractmethod
    def new_encoder(self, rngs: nnx.Rngs) -> nnx.Module: ...

    def prepare(self, item_table: Float[Array, "items dim"]) -> Any:
        """What the loss needs of the whole item table. It is computed outside the loop over pieces."""
        return None

    def candidates(
        self, targets: Int[Array, "rows width"], n_items: Int[Array, ""], noise: Noise
    ) -> Int[Array, "candidates rows width"]:
        """The items whose vectors the loss needs at each position, the target first."""
        return targets[None]

    @abstractmethod
    def loss(
        self,
        queries: Float[Array, "rows width dim"],
        candidates: Float[Array, "candidates rows width dim"],
        mask: Bool[Array, "rows width"],
        prepared: Any,
    ) -> Float[Array, ""]:
        """What one piece of a batch adds to the loss."""

    def initial_weights(self, n_items: int, seed: int) -> Weights:
        return _initial_weights(self, n_items, np.uint32(seed % 2**32))

    def encoder(self, parameters: Weights) -> Any:
        """The encoder with these parameters in it."""
        return nnx.merge(nnx.graphdef(nnx.eval_shape(lambda: self.new_encoder(nnx.Rngs(0)))), parameters)

    def encode(self, weights: Weights, batch: Batch) -> Float[Array, "rows width dim"]:
        return self.encoder(weights["encoder"])(weights["items"][batch.items], batch)

    def queries(self, weights: Weights, histories: Sequences) -> Float[np.ndarray, "histories dim"]:
        """The query at the end of each history; zero for an empty one."""
        filled = np.flatnonzero(histories.lengths)
        recent = histories.last(self.max_len).take(filled)
        starts, rows = pack(recent.lengths, self.max_len)
        # Three shapes serve every call, so nothing compiles again for a new length or number of histories.
        rows_a_piece = min(piece_rows(self.max_len), MAX_PIECE_ROWS * sharding.size())
        pieces = 1 if rows <= 2 * rows_a_piece else PIECES_A_CALL
        shape = (pieces, 1 if rows == 1 else rows_a_piece, self.max_len)
        calls = -(-rows // (shape[0] * shape[1]))
        cells_a_call = shape[0] * shape[1] * shape[2]
        cells = lay_out(recent, starts, calls * cells_a_call).reshape(3, calls, *shape)
        call_of, last_cell = np.divmod(starts + recent.lengths - 1, cells_a_call)
        queries = np.zeros((len(histories), self.dim), np.float32)
        for call in range(calls):
            encoded = np.asarray(_encode_pieces(self, weights, cells[:, call])).reshape(-1, self.dim)
            queries[filled[call_of == call]] = encoded[last_cell[call_of == call]]
        return queries

    def padded_queries(self, weights: Weights, items: Int[Array, "n max_len"]) -> Float[Array, "n dim"]:
        """Likewise, for one history a row, padded on the left with -1."""
        return jnp.where(items[:, -1:] >= 0, self.encode(weights, Batch.padded(items))[:, -1], 0)


@partial(jax.jit, static_argnums=(0, 1))
def _initial_weights(model: LearnedModel, n_items: int, seed: Int[Array, ""]) -> Weights:
    rngs = nnx.Rngs(jax.random.key(seed))
    encoder = nnx.to_pure_dict(nnx.state(model.new_encoder(rngs)))
    return {"items": EMBEDDING_INIT(rngs.params(), (n_items, model.dim)), "encoder": encoder}


@partial(jit_model, in_a_lane=True)
def _encode_pieces(
    model: LearnedModel, weights: Weights, cells: Int[Array, "3 pieces rows width"]
) -> Float[Array, "pieces rows width dim"]:
    return sharding.replicated(jax.lax.map(partial(model.encode, weights), Batch(*sharding.by_rows(cells))))
