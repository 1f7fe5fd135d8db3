"""Work across a mesh of devices. Outside `using(mesh)`, nothing here has any effect.

Rows of a batch are spread over all axes. An axis called "items" also splits the item table and its optimiser
state, so the Gram matrix costs one dim x dim sum across it.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jax.tree_util import DictKey

ITEMS = "items"  # the mesh axis, and the table's key among the weights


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
    """Copy weights, or a state made of them, onto the mesh or the one device.

    Spare rows of zeros, which nothing reads, make the item table divide evenly.
    """
    if not is_active():
        return jax.device_put(tree)
    mesh = jax.sharding.get_mesh()

    def place(path: tuple, array: Any) -> jax.Array:
        array = np.asarray(array)
        if _is_table(path):
            array = np.pad(array, ((0, -len(array) % mesh.shape.get(ITEMS, 1)), (0, 0)))
        return jax.make_array_from_callback(
            array.shape, NamedSharding(mesh, _spec(path)), lambda part: array[part].copy()
        )

    return jax.tree.map_with_path(place, tree)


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
