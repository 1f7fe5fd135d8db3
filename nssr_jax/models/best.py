"""The most accurate single network."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from nssr_jax.checks import require_choice
from nssr_jax.data.log import Log
from nssr_jax.data.seen import excludes_seen
from nssr_jax.models import suiting
from nssr_jax.models.objectives import SharedNegatives
from nssr_jax.models.paper import AttentionModel
from nssr_jax.nn.repeats import TERMS


@dataclass(frozen=True, kw_only=True)
class Best(AttentionModel):
    """A modern transformer under a sampled softmax, with a learned repeat term for the history's `own_items`.

    That term knows whether an item was "seen", or has it "counted" by how often and how lately too. It is
    "ignored" under a loss whose positions do not share their negatives. With `gaps`, it reads how long
    before each event the previous one was. See `LearnedModel` for the rest.
    """

    name, encoder = "best", "modern-transformer"
    loss_defaults: ClassVar = {"sampled-softmax": {"negatives": 512}}
    loss: Any = "sampled-softmax"
    history: Literal["last", "all"] = "all"
    dim: int = 64
    dropout: float = 0.1
    batch_size: int = 32
    own_items: Literal["ignored", "seen", "counted"] | None = None
    gaps: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        shared = isinstance(self.objective, SharedNegatives)
        if self.own_items is None:
            self._set("own_items", "counted" if shared else "ignored")
        require_choice("own_items", self.own_items, TERMS)
        self._set("repeat_terms", TERMS[str(self.own_items)])
        require_choice("gaps", self.gaps, (True, False))
        if self.gaps:
            self._set("reads_times", True)
            self._set("encodes_times", True)
        if self.repeat_terms and not shared:
            raise ValueError(f"own_items must be ignored under the {self.loss} loss")

    @classmethod
    def suited_to(cls, log: Log, *, exclude_seen: bool | None = None, **settings: Any) -> Self:
        chosen: dict[str, Any] = {"predict": "both"} if suiting.has_baskets(log) else {}
        if excludes_seen(exclude_seen, log) and log.is_target().all() and cls(**settings).repeat_terms:
            chosen["own_items"] = "seen"
        return super().suited_to(log, **chosen | settings)
