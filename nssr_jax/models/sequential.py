"""A learned model is an encoder, an item tower and a loss. These are its settings."""

import inspect
import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from nssr_jax.checks import require_choice, require_number, require_sizes
from nssr_jax.data.log import Log
from nssr_jax.data.sequences import Histories
from nssr_jax.models import suiting
from nssr_jax.models.base import Model, NewItems, Scorer, Space, Weights
from nssr_jax.models.objectives import LOSSES, Objective, OwnNegatives
from nssr_jax.nn import ENCODERS, repeats
from nssr_jax.nn.network import Network
from nssr_jax.nn.towers import EMBEDDING_SCALE, IdTower
from nssr_jax.ops import sharding
from nssr_jax.ops.microbatches import last_outputs
from nssr_jax.ops.modules import Blueprint
from nssr_jax.ops.scores import Scores
from streamgraph import require_count


@dataclass(frozen=True, kw_only=True)
class LearnedModel(Model, abstract=True):
    """The settings of every model that is trained by gradients.

    Args:
        loss: A registered name, or a function as for `register_loss`.
        dim: The size of item vectors.
        max_len: How many of the latest events are read.
        dropout: The rate, for an encoder that takes it.
        history: Train on each user's "last" `max_len` events, as the paper does, or on "all" such windows.
        predict: The next "event", one drawn each epoch from the next "basket", or from "both" that basket and
            the rest of the present one.
        lookahead: Draw the target from this many of the next events, if those are more.
        batch_size: Windows a step.
        learning_rate: AdamW's.
        weight_decay: AdamW's, on matrices only.
        penalty: The lambda of equation 18.
        negatives: How many a sampled loss draws; by default its own number.
        unseen_negatives: Whether bce and bpr draw only items that the user has no training event with.
        negative_weight: The non-sampling loss's c.
        item_features: Whether items' vectors draw on the log's table of items or, without one, on their
            names. By default, on a table alone.
        dtype: Of the encoder's activations. Weights, the Gram matrix and losses stay in float32.
    """

    loss: Any = "non-sampling"
    dim: int = 50
    max_len: int = 200
    dropout: float = 0.2
    history: Literal["last", "all"] = "last"
    predict: Literal["event", "basket", "both"] = "event"
    lookahead: int | None = None
    batch_size: int = 128
    learning_rate: float = 0.004
    weight_decay: float = 0.1
    penalty: float = 0.0
    negatives: int | None = None
    unseen_negatives: bool = False
    negative_weight: float | None = None
    item_features: bool | None = None
    dtype: Literal["float32", "bfloat16"] = "float32"

    encoder: ClassVar[Any]
    encoder_settings: ClassVar[dict[str, Any]] = {}
    objective: ClassVar[Objective]  # each instance has its own, with its settings
    tower: ClassVar[Any] = IdTower
    loss_defaults: ClassVar[dict[str, dict[str, Any]]] = {}
    own_inputs = personal = biased = reads_times = encodes_times = gaps = False
    repeat_terms, horizon, mask_share = 0, 1, 0.0

    def __post_init__(self) -> None:
        if callable(self.loss):
            self._set("loss", LOSSES.name_of(Objective(self.loss), getattr(self.loss, "__name__", "own")))
        defaults = vars(LOSSES.find(self.loss)) | self.loss_defaults.get(self.loss, {})
        own = [name for name in ("negatives", "negative_weight") if name in defaults]
        for name in ("negatives", "negative_weight"):
            if getattr(self, name) is None:
                self._set(name, defaults.get(name))
            elif name not in own:
                raise ValueError(f"{name} does not apply to the {self.loss} loss")
        self._set("objective", replace(LOSSES[self.loss], **{name: getattr(self, name) for name in own}))
        require_choice("unseen_negatives", self.unseen_negatives, (True, False))
        if self.unseen_negatives and type(self.objective) is not OwnNegatives:
            raise ValueError(f"unseen_negatives applies to the bce and bpr losses, not to {self.loss}")
        require_choice("history", self.history, ("last", "all"))
        require_choice("predict", self.predict, ("event", "basket", "both"))
        require_choice("dtype", self.dtype, ("float32", "bfloat16"))
        require_choice("item_features", self.item_features, (None, True, False))
        require_sizes(self, "dim", "max_len", "batch_size", *{"negatives"} & {*own})
        require_count("lookahead", 1 if self.lookahead is None else self.lookahead)
        require_number("dropout", self.dropout, below=1)
        for name in ("learning_rate", "weight_decay", "penalty", *own):
            require_number(name, getattr(self, name), zero=name in ("weight_decay", "penalty"))

    @classmethod
    def suited_to(cls, log: Log, *, exclude_seen: bool | None = None, **settings: Any) -> Self:
        return cls(**suiting.sizes(cls(**settings), log, settings) | settings)

    def search_space(self) -> Space:
        """An encoder adds its own `search_space`, if its class has one."""
        space: Space = {"learning_rate": (0.0005, 0.03), "weight_decay": (0.002, 1.0)}
        encoder = self.network.encoder
        if "dropout" in json.loads(encoder.settings):
            space["dropout"] = (0.0, 0.7)
        if weight := self.negative_weight:
            space["negative_weight"] = (weight / 10, max(weight, min(1.0, 100 * weight)))
        return space | getattr(encoder.kind, "search_space", {})

    def varied(self, **settings: Any) -> Self:
        """Another loss brings its own defaults."""
        if settings.get("loss", self.loss) != self.loss:
            own = vars(self).keys() & {"negatives", "negative_weight", "own_items"}
            settings = dict.fromkeys(own) | settings
        return super().varied(**settings)

    @cached_property
    def network(self) -> Network:
        """The encoder is given those of the settings that its constructor names."""
        kind = ENCODERS.find(self.encoder) if isinstance(self.encoder, str) else self.encoder
        named = inspect.signature(kind.__init__).parameters.keys() - {"dim"}
        settings = {name: value for name, value in asdict(self).items() if name in named}
        text = json.dumps(settings | self.encoder_settings, default=np.generic.item)
        encoder = Blueprint(kind, self.dim, text, self.dtype)
        tower = Blueprint(self.tower, self.dim * (1 + self.personal) + self.biased)
        return Network(
            encoder, tower, self.own_inputs, self.personal, self.biased, self.repeat_terms, self.gaps
        )

    def initial_weights(
        self, n_items: int, n_users: int, seed: int, features: int = 0, typed: bool = False
    ) -> Weights:
        """A large item table comes as `Blocks`, of which each process draws its own."""
        rows, dim = sharding.BLOCK_ROWS, self.network.query_dim

        def block(number: int) -> np.ndarray:
            return EMBEDDING_SCALE * np.random.default_rng([seed, number]).standard_normal(
                (rows, dim), np.float32
            )

        large = {"items": sharding.Blocks((n_items, dim), rows, block)} if n_items > rows else {}
        sizes = 0 if large else n_items, n_items * self.own_inputs, n_users * self.personal, features, typed
        return self.network.initial_weights(*sizes, np.uint32(seed % 2**32)) | large

    def with_items(self, weights: Weights, new: NewItems) -> Weights:
        """The new items' rows are guessed from their nearest."""
        tables = {name: np.asarray(weights[name]) for name in weights.keys() & {"items", "inputs"}}
        grown = {name: np.vstack([table, new.nearest @ table]) for name, table in tables.items()}
        return weights | grown | {"features": np.vstack([weights["features"], new.features])}

    def scorer(self, weights: Weights, n_items: int) -> Scorer:
        weights = sharding.spread(weights)
        table = self.network.item_vectors(weights, len(weights["items"]))

        def scores(histories: Histories, with_seen: bool) -> Scores:
            histories = (
                histories if self.encodes_times or histories.times is None else replace(histories, times=None)
            )
            outputs = last_outputs(self.network, weights, histories, self.max_len)
            queries, terms = outputs[:, : table.shape[1]], outputs[:, table.shape[1] :]
            own = repeats.at_ends(terms, histories.last(self.max_len)) if terms.size and with_seen else None
            return Scores(queries, table, sparse=own)

        return scores

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)


@dataclass(frozen=True, kw_only=True)
class Sequential(LearnedModel):
    """Any encoder under any loss. The other settings are those of every learned model.

    Args:
        encoder: A registered name, or a class as for `register_encoder`.
        encoder_settings: Further keywords for its constructor, which must be JSON values.
    """

    name = "sequential"
    reads_times = encodes_times = True
    encoder: Any = "modern-transformer"  # type: ignore[misc]
    encoder_settings: dict[str, Any] = field(default_factory=dict, hash=False)  # type: ignore[misc]
    loss: Any = "sampled-softmax"
    history: Literal["last", "all"] = "all"

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.encoder, type):
            self._set("encoder", ENCODERS.name_of(self.encoder, self.encoder.__name__))
        try:
            self._set("encoder_settings", json.loads(json.dumps(self.encoder_settings)))
            self.network.encoder.check_settings()
        except TypeError as error:
            raise TypeError(f"the encoder_settings do not suit {self.encoder!r}: {error}") from None

    def varied(self, **settings: Any) -> Self:
        """A setting that the model lacks, or that is among its `encoder_settings`, is the encoder's."""
        own = asdict(self).keys() - self.encoder_settings.keys()
        passed = {name: settings.pop(name) for name in list(settings) if name not in own}
        return super().varied(**{"encoder_settings": self.encoder_settings | passed} | settings)
