"""A network's insides for other uses: its attention weights, and its encoder as a program of its own."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from nssr_jax import ops
from nssr_jax.data.batch import Batch
from nssr_jax.data.sequences import MASKED
from nssr_jax.evaluation.ranks import Ranker
from nssr_jax.models.base import Weights
from nssr_jax.models.sequential import LearnedModel
from nssr_jax.nn.network import Network
from nssr_jax.ops import device


def attention(
    model: LearnedModel, weights: Weights, history: Int[np.ndarray, " length"], ranker: Ranker
) -> Float[np.ndarray, "blocks heads n n"]:
    n = min(len(history), model.max_len)
    items = np.pad(history[len(history) - n :], (model.max_len - n, 0), constant_values=-1)
    batch = _batch(model, jnp.asarray(items[None]), ranker)
    if not (found := _attention(model.network, weights, batch)):
        raise ValueError(f"{model.name} has no attention")
    n = int(batch.mask.sum())
    return np.concatenate(found)[..., :n, :n]


def export(
    model: LearnedModel, weights: Weights, platforms: tuple[str, ...], ranker: Ranker
) -> jax.export.Exported:
    def encode(items: Int[Array, "n max_len"]) -> Float[Array, "n dim"]:
        batch, network = _batch(model, items, ranker), model.network
        with device.plain():
            queries = network.queries(weights, network.inputs(weights, batch), batch)
        return jnp.where((batch.mask & (batch.positions == 0))[..., None], queries, 0).sum(1)

    rows = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), model.max_len), np.int32)
    return jax.export.export(jax.jit(encode), platforms=platforms)(rows)


def _batch(model: LearnedModel, items: Int[Array, "rows length"], ranker: Ranker) -> Batch:
    """From one unknown user's history a row, padded on the left with -1."""
    length = items.shape[1]
    if model.mask_share:  # one more place, for the event to predict
        items = jnp.hstack([items[:, 1:], items[:, -1:]])
    positions = (items >= 0).sum(1, keepdims=True) - 1 - jnp.arange(length)[None]
    mask = positions >= 0
    items = jnp.take_along_axis(items, length - 1 - positions * mask, 1) * mask
    if model.mask_share:
        items = jnp.where(positions == 0, MASKED, items)
    times = None if ranker.now is None else 0 * items
    types = None if ranker.event_types is None else mask * int(ranker.event_types.index_of([None])[0])
    return Batch(items, positions * mask, mask.astype(int), -mask.astype(int), times, types)


@device.jit
def _attention(
    network: Network, weights: Weights, batch: Batch
) -> list[Float[Array, "1 heads length length"]]:
    encoder = network.encoder.module(weights.get("encoder", {}))
    layers = [module for _, module in nnx.iter_modules(encoder) if isinstance(module, ops.Attention)]
    for layer in layers:
        layer.record = True
    with device.plain():
        encoder(network.inputs(weights, batch)["inputs"], batch)
    return [layer.weights[...] for layer in layers]
