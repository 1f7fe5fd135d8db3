"""Operations in a plain form, which a GPU or TPU runs, and tuned twins for a CPU where those pay.

All take and return `[rows, length, dim]`. The plain form is the oracle of its twin.
"""

from nssr_jax.ops.attention import Attention
from nssr_jax.ops.lags import faded_counts, mix_windows, running_mean, window_max, windows
from nssr_jax.ops.layers import Dropout, LayerNorm, Linear, RMSNorm, gelu, joined, relu, silu, swiglu
from nssr_jax.ops.products import gram, pairwise_scores
from nssr_jax.ops.recurrence import gru_states
from nssr_jax.ops.relative import GAP_BINS, PointwiseAttention, causal_filter, gap_bins

__all__ = [
    "GAP_BINS",
    "Attention",
    "Dropout",
    "LayerNorm",
    "Linear",
    "PointwiseAttention",
    "RMSNorm",
    "causal_filter",
    "faded_counts",
    "gap_bins",
    "gelu",
    "gram",
    "gru_states",
    "joined",
    "mix_windows",
    "pairwise_scores",
    "relu",
    "running_mean",
    "silu",
    "swiglu",
    "window_max",
    "windows",
]
