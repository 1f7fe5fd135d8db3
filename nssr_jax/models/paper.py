"""The learned models of the NSSR paper, each with the loss of its own. See `LearnedModel` for settings."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from nssr_jax.checks import require_sizes
from nssr_jax.models.base import Space
from nssr_jax.models.sequential import LearnedModel


@dataclass(frozen=True, kw_only=True)
class AttentionModel(LearnedModel, abstract=True):
    blocks: int = 2
    heads: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_sizes(self, "blocks", "heads")
        if self.dim % self.heads:
            raise ValueError(f"dim ({self.dim}) must be a multiple of heads ({self.heads})")

    def search_space(self) -> Space:
        return super().search_space() | {"heads": [n for n in sorted({1, 2, self.heads}) if not self.dim % n]}


@dataclass(frozen=True, kw_only=True)
class NSSR(AttentionModel):
    """Chen et al. (2022): every other item is a negative, of weight `negative_weight` (the paper's c).

    It has `blocks` of attention with `heads`. `positions`, `residual` and `layer_norm` switch those parts
    off, as the paper's table 7 does.
    """

    name, encoder = "nssr", "transformer"
    positions: bool = True
    residual: bool = True
    layer_norm: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("positions", "residual", "layer_norm"):
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}")


@dataclass(frozen=True, kw_only=True)
class SASRec(NSSR):
    """Kang and McAuley (2018): NSSR's encoder, with each target against `negatives` items drawn evenly."""

    name = "sasrec"
    loss: Any = "bce"


@dataclass(frozen=True, kw_only=True)
class Baseline(LearnedModel, abstract=True):
    own_inputs = True
    history: Literal["last", "all"] = "all"


@dataclass(frozen=True, kw_only=True)
class BPRMF(Baseline):
    """Rendle et al. (2009), with the mean of the history's item vectors as the user's factors."""

    name, encoder = "bpr-mf", "mean-item"
    loss: Any = "bpr"
    dropout: float = 0.0


@dataclass(frozen=True, kw_only=True)
class FPMC(Baseline):
    """Rendle et al. (2010): one factorisation of last item by next item, plus one of user by next item."""

    name, encoder, personal = "fpmc", "last-item", True
    loss: Any = "bpr"
    dropout: float = 0.0


@dataclass(frozen=True, kw_only=True)
class GRU4Rec(Baseline):
    """Hidasi et al. (2016): one GRU layer, against negatives drawn by popularity."""

    name, encoder, biased = "gru4rec", "gru", True
    loss_defaults: ClassVar = {name: {"negatives": 128} for name in ("sampled-softmax", "top1")}
    loss: Any = "sampled-softmax"


@dataclass(frozen=True, kw_only=True)
class Caser(Baseline):
    """Tang and Wang (2018): filters over the last `window` items predict the next `horizon`."""

    name, encoder, personal, biased = "caser", "convolutions", True, True
    loss_defaults: ClassVar = {"bce": {"negatives": 3}}
    loss: Any = "bce"
    window: int = 5
    horizon: int = 3
    horizontal_filters: int = 16
    vertical_filters: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        require_sizes(self, "window", "horizon", "horizontal_filters", "vertical_filters")

    def search_space(self) -> Space:
        return super().search_space() | {"horizon": (1, 5)}
