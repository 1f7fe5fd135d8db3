"""Encoders and item towers: `[rows, length, dim]` in and out."""

from collections.abc import Callable
from functools import partial

from nssr_jax.nn.bsarec import BSARecEncoder
from nssr_jax.nn.convolution import Convolutions
from nssr_jax.nn.factors import LastItem, MeanItem
from nssr_jax.nn.hstu import HSTUEncoder
from nssr_jax.nn.modern import ModernTransformer
from nssr_jax.nn.recurrent import GRU
from nssr_jax.nn.transformer import Transformer
from nssr_jax.registry import Registry

ENCODERS = Registry("encoder", "register it with @nj.register_encoder({!r})")


def register_encoder[Encoder](name: str) -> Callable[[Encoder], Encoder]:
    """A decorator for an `nnx.Module` with `__init__(dim, rngs, ...)` and `__call__(x, batch)`.

    Args:
        name: What `Sequential(encoder=)` and a saved model call it.
    """
    ENCODERS.require_free(name)
    return partial(ENCODERS.add, name)


register_encoder("transformer")(Transformer)
register_encoder("modern-transformer")(ModernTransformer)
register_encoder("hstu")(HSTUEncoder)
register_encoder("bsarec")(BSARecEncoder)
register_encoder("gru")(GRU)
register_encoder("convolutions")(Convolutions)
register_encoder("mean-item")(MeanItem)
register_encoder("last-item")(LastItem)
ENCODERS.protect()
