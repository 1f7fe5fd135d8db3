"""The models, by the names that commands and results use."""

from nssr_jax.models import auto, best, counting, linear, paper, tifu, transformers
from nssr_jax.models.base import MODELS

__all__ = ["MODELS", "auto", "best", "counting", "linear", "paper", "tifu", "transformers"]
MODELS.protect()
