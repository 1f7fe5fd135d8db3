"""Tables that are split over a mesh, as one file a shard, which the process that holds it writes."""

import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from nssr_jax.ops.sharding import Blocks


def write(folder: Path, stem: str, tables: dict[str, jax.Array]) -> dict[str, list[str]]:
    """Each table's files, in order, once every process has written its own."""
    files = {}
    folder.mkdir(parents=True, exist_ok=True)
    for number, (name, table) in enumerate(tables.items()):
        rows = table.sharding.shard_shape(table.shape)[0]
        files[name] = [f"{stem}.{number}.{shard}.npy" for shard in range(len(table) // rows)]
        for shard in (each for each in table.addressable_shards if each.replica_id == 0):
            with (folder / files[name][shard.index[0].start // rows]).open("wb") as file:
                np.save(file, shard.data)
                file.flush()
                os.fsync(file.fileno())
    multihost_utils.sync_global_devices(stem)
    return files


def read(folder: Path, files: list[str], n_items: int) -> Blocks:
    """Nothing is loaded until some rows are asked for."""
    shards: list[Any] = [np.load(folder / name, mmap_mode="r") for name in files]
    return Blocks((n_items, shards[0].shape[1]), len(shards[0]), shards.__getitem__)
