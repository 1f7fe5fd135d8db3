"""How many rows are computed at a time, and an encoder's pass over any number of histories."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from nssr_jax.data.batch import Batch
from nssr_jax.data.packing import lay_out, one_a_row, pack
from nssr_jax.data.sequences import Histories
from nssr_jax.ops import device, sharding
from nssr_jax.ops.modules import Blueprint

CPU_TOKENS = 400  # with their attention weights, about what one core's cache holds
RECURRENT_CPU_TOKENS = 2**13  # the rows of a microbatch are all that one time step has to work on
ACCELERATOR_TOKENS = 2**16
MICROBATCHES_A_CALL = 8
MAX_QUERY_ROWS = 32  # more would be mostly empty for one chunk of users


def rows_at_once(encoder: Blueprint, length: int) -> int:
    cpu_tokens = RECURRENT_CPU_TOKENS if getattr(encoder.kind, "recurrent_over_time", False) else CPU_TOKENS
    return sharding.size() * max(1, (cpu_tokens if device.tuned() else ACCELERATOR_TOKENS) // length)


def last_outputs(
    network: Any, weights: Any, histories: Histories, length: int
) -> Float[np.ndarray, "histories outputs"]:
    """What `network(weights, batch)` gives at the end of each history; zeros for an empty one."""
    filled = np.flatnonzero(histories.lengths)
    recent = histories.last(length)
    recent = recent if len(filled) == len(recent) else recent.take(filled)
    starts, rows = (pack if network.encoder.packed else one_a_row)(recent.lengths, length)
    # Three shapes serve every call, so nothing compiles again for a new length or number of histories.
    at_once = min(rows_at_once(network.encoder, length), MAX_QUERY_ROWS * sharding.size())
    shape = (1 if rows <= 2 * at_once else MICROBATCHES_A_CALL, 1 if rows == 1 else at_once, length)
    calls = -(-rows // (shape[0] * shape[1]))
    batches = lay_out(recent, starts, (calls, *shape))
    call_of, last_token = np.divmod(starts + recent.lengths - 1, shape[0] * shape[1] * length)
    outputs = np.zeros((len(histories), network.query_dim + network.repeat_terms), np.float32)
    fields = {name: field for name, field in batches._asdict().items() if field is not None}
    for call in range(calls):
        # One array is handed over faster than several.
        encoded = _encode((network, *fields), weights, np.stack([field[call] for field in fields.values()]))
        outputs[filled[call_of == call]] = np.asarray(encoded).reshape(-1, outputs.shape[1])[
            last_token[call_of == call]
        ]
    return outputs


@partial(device.jit, threaded=True)
def _encode(
    named: tuple[Any, ...], weights: Any, fields: Array
) -> Float[Array, "microbatches rows length outputs"]:
    """`named` is the network, then the names of the batch's fields."""
    batch = Batch(**dict(zip(named[1:], sharding.by_rows(fields), strict=True)))
    return sharding.replicated(jax.lax.map(partial(named[0], weights), batch))
