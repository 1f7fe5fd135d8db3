"""Transformers from after SASRec, each with the loss of its paper. See `LearnedModel` for other settings."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from nssr_jax.checks import require_choice, require_number, require_sizes
from nssr_jax.data.log import Log
from nssr_jax.models.base import Scorer, Space, Weights
from nssr_jax.models.paper import AttentionModel
from nssr_jax.nn.bert4rec import BERT4RecEncoder
from nssr_jax.nn.towers import UnitTower

FULL_SOFTMAX_ITEMS = 20_000  # at most; past that it costs over ten times what the encoder does


@dataclass(frozen=True, kw_only=True)
class HSTU(AttentionModel):
    """Zhai et al. (2024): gated attention without a softmax. A score is a cosine over `temperature`.

    With `time_bias`, attention knows the time between past events. The target's time is never read.
    """

    name, encoder, tower = "hstu", "hstu", UnitTower
    loss_defaults: ClassVar = {"sampled-softmax": {"negatives": 128}}
    loss: Any = "sampled-softmax"
    temperature: float = 0.05
    time_bias: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("temperature", self.temperature, zero=False)
        require_choice("time_bias", self.time_bias, (True, False))
        self._set("reads_times", self.time_bias)
        self._set("encodes_times", self.time_bias)

    def search_space(self) -> Space:
        return super().search_space() | {"temperature": (0.02, 0.3)}


@dataclass(frozen=True, kw_only=True)
class SoftmaxModel(AttentionModel, abstract=True):
    loss: Any = "softmax"
    history: Literal["last", "all"] = "all"
    dim: int = 64

    @classmethod
    def suited_to(cls, log: Log, *, exclude_seen: bool | None = None, **settings: Any) -> Self:
        chosen: dict[str, Any] = {"loss": "sampled-softmax"} if log.n_items > FULL_SOFTMAX_ITEMS else {}
        return super().suited_to(log, **chosen | settings)


@dataclass(frozen=True, kw_only=True)
class BSARec(SoftmaxModel):
    """Shin et al. (2024): each block is `alpha` parts a filter and the rest attention.

    The filter keeps the lowest `frequencies` of a window, from the constant on, and rescales the others.
    """

    name, encoder = "bsarec", "bsarec"
    alpha: float = 0.7
    frequencies: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("alpha", self.alpha)
        if self.alpha > 1:
            raise ValueError(f"alpha must be at most 1, not {self.alpha!r}")
        require_sizes(self, "frequencies")

    def search_space(self) -> Space:
        return super().search_space() | {"alpha": (0.0, 0.95), "frequencies": (1, 8)}


@dataclass(frozen=True, kw_only=True)
class BERT4Rec(SoftmaxModel):
    """Sun et al. (2019): it learns to fill in the `mask_share` of events from those on both sides.

    To recommend, it fills in one more after the history, which takes one of the `max_len` places.
    """

    name, encoder, biased = "bert4rec", BERT4RecEncoder, True
    heads: int = 2
    dropout: float = 0.1
    mask_share: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("mask_share", self.mask_share, below=1, zero=False)
        require_choice("bert4rec's predict", self.predict, ("event",))
        require_choice("bert4rec's lookahead", self.lookahead, (None, 1))
        require_choice("bert4rec's unseen_negatives", self.unseen_negatives, (False,))
        if self.max_len < 2:
            raise ValueError("bert4rec needs a max_len of at least 2: the event to predict takes one place")

    def search_space(self) -> Space:
        return super().search_space() | {"mask_share": (0.1, 0.8)}

    def scorer(self, weights: Weights, n_items: int) -> Scorer:
        scores = super().scorer(weights, n_items)
        return lambda histories, with_seen: scores(histories.with_masked_next(), with_seen)
