"""Work across a mesh of devices. Outside `using(mesh)`, nothing here has any effect.

Rows of a batch are spread over all axes. An axis called "items" also splits the item table and its optimiser
state, so the Gram matrix costs one dim x dim sum across it.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jax.tree_util import DictKey

ITEMS = "items"  # the mesh axis, and the table's key among the weights
BLOCK_ROWS = 2**20  # a table of more is large: it is made in blocks, and not copied for an epoch


@dataclass(frozen=True)
class Blocks:
    """A table that is made a numbered block of rows at a time, so that no process need hold all of it."""

    shape: tuple[int, int]
    block_rows: int
    block: Callable[[int], np.ndarray]

    @classmethod
    def of(cls, table: np.ndarray) -> "Blocks":
        return cls(table.shape, len(table), lambda _: table)

    def rows(self, first: int, end: int) -> np.ndarray:
        """Zeros past the table's end."""
        rows, filled = np.zeros((end - first, self.shape[1]), np.float32), min(end, self.shape[0])
        for start in range(first - first % self.block_rows, filled, self.block_rows):
            low, high = max(start, first), min(start + self.block_rows, filled)
            if low < high:
                rows[low - first : high - first] = self.block(start // self.block_rows)[
                    low - start : high - start
                ]
        return rows

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return self.rows(0, self.shape[0])


def using(mesh: Mesh | None) -> AbstractContextManager[Any]:
    if mesh is None:
        return nullcontext()
    if not isinstance(mesh, Mesh):
        raise TypeError(f"expected a jax.sharding.Mesh, not {mesh!r}")
    return jax.set_mesh(Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names)))


def is_active() -> bool:
    return not jax.sharding.get_abstract_mesh().empty


def size() -> int:
    return jax.sharding.get_abstract_mesh().size or 1


def by_rows(tree: Any) -> Any:
    """Inside a compiled function: spread arrays of [..., rows, length] over all devices."""

    def split(array: jax.Array) -> jax.Array:
        spec = PartitionSpec(*[None] * (array.ndim - 2), jax.sharding.get_abstract_mesh().axis_names)
        return array if array.shape[-2] % size() else jax.lax.with_sharding_constraint(array, spec)

    return jax.tree.map(split, tree) if is_active() else tree


def replicated(array: Any) -> Any:
    """Inside a compiled function: have a result on every device, so that every host can read it."""
    return jax.lax.with_sharding_constraint(array, PartitionSpec()) if is_active() else array


def like_weights(tree: Any) -> Any:
    """Inside a compiled function: lay a tree out as `spread` does."""
    if not is_active():
        return tree
    return jax.tree.map_with_path(
        lambda path, array: jax.lax.with_sharding_constraint(array, _spec(path)), tree
    )


def spread(tree: Any) -> Any:
    """Put weights, or a state made of them, on the mesh or the one device, unless they are there.

    Spare rows of zeros, which nothing reads, make the item table divide evenly.
    """
    if not is_active():
        return jax.device_put(jax.tree.map(lambda x: np.asarray(x) if isinstance(x, Blocks) else x, tree))
    mesh = jax.sharding.get_mesh()

    def place(path: tuple, array: Any) -> jax.Array:
        if isinstance(array, jax.Array) and getattr(array.sharding, "mesh", None) == mesh:
            return array
        layout = NamedSharding(mesh, _spec(path))
        if not _is_table(path):
            array = np.asarray(array)
            return jax.make_array_from_callback(array.shape, layout, lambda part: array[part].copy())
        table = array if isinstance(array, Blocks) else Blocks.of(np.asarray(array))
        rows = table.shape[0] + -table.shape[0] % mesh.shape.get(ITEMS, 1)

        def shard(part: Any) -> np.ndarray:
            return table.rows(*part[0].indices(rows)[:2])

        return jax.make_array_from_callback((rows, table.shape[1]), layout, shard)

    return jax.tree.map_with_path(place, tree)


def is_split(array: Any) -> bool:
    return isinstance(array, jax.Array) and not array.is_fully_replicated


def agreed(number: int) -> int:
    """The first process's unsigned 64-bit number."""
    halves = multihost_utils.broadcast_one_to_all(np.array([number], np.uint64).view(np.uint32))
    return int(np.asarray(halves).view(np.uint64)[0])


def gather(tree: Any, n_items: int) -> Any:
    """The reverse of `spread`: whole arrays, on every host."""

    def fetch(path: tuple, array: jax.Array) -> np.ndarray:
        whole = (
            np.asarray(array)
            if array.is_fully_addressable
            else multihost_utils.process_allgather(array, tiled=True)
        )
        return whole[:n_items] if _is_table(path) else whole

    return jax.tree.map_with_path(fetch, tree)


def _is_table(path: tuple) -> bool:
    return [key for key in path if isinstance(key, DictKey)] in ([DictKey(ITEMS)], [DictKey("features")])


def _spec(path: tuple) -> PartitionSpec:
    splits = _is_table(path) and ITEMS in jax.sharding.get_abstract_mesh().axis_names
    return PartitionSpec(ITEMS) if splits else PartitionSpec()
