"""A weighted graph that forgets: edges fade, and the faintest can be dropped."""

from array import array
from itertools import chain
from typing import Any

LARGEST_UNIT = 2.0**512


class Node:
    """The strengths of an item's edges: the highest in `top`, none under `floor`, and the others in `rest`.

    `total` is the weight of all, those dropped included.
    """

    __slots__ = ("floor", "packed", "rest", "top", "total")

    def __init__(self) -> None:
        self.top: dict[int, float] = {}
        self.rest: dict[int, float] = {}
        self.floor = self.total = 0.0
        self.packed: tuple[array[int], array[float]] | None = None  # None whenever `top` may have changed

    def top_as_arrays(self) -> "tuple[array[int], array[float]]":
        if self.packed is None:
            self.packed = array("q", list(self.top)), array("d", list(self.top.values()))
        return self.packed


class FadingGraph:
    """Weights halve every `half_life` ticks (None: never). Each node has its `width` heaviest edges at hand.

    Old weights are left alone and new ones grow instead, so a stored weight is the true one times `unit`.
    An edge is stored as its strength, that weight to the `power`, since it is read more often than written.
    """

    def __init__(self, width: int, half_life: float | None, power: float = 1) -> None:
        self.nodes: list[Node] = []
        self.edges = 0
        self.unit = 1.0
        self._width, self._power = width, power
        self._growth = 1 if half_life is None else 2 ** (1 / half_life)

    def tick(self) -> None:
        self.unit *= self._growth
        if self.unit > LARGEST_UNIT:
            self.unit /= LARGEST_UNIT
            divisor = LARGEST_UNIT**self._power
            for node in self.nodes:
                node.floor, node.total, node.packed = node.floor / divisor, node.total / LARGEST_UNIT, None
                for part in (node.top, node.rest):
                    for target in part:
                        part[target] /= divisor

    def add(self, source: int, target: int, weight: float) -> None:
        node, power = self.nodes[source], self._power
        top, rest = node.top, node.rest
        weight *= self.unit
        node.total += weight
        node.packed = None
        if target in top:
            top[target] = (top[target] ** (1 / power) + weight) ** power
            return
        if target in rest:
            weight += rest[target] ** (1 / power)
        else:
            self.edges += 1
        strength = weight**power
        if len(top) < self._width:
            top[target] = strength
            return
        if strength > node.floor:
            weakest = min(top, key=top.__getitem__)
            node.floor = top[weakest]
            if strength > node.floor:
                rest.pop(target, None)
                top[target], rest[weakest] = strength, top.pop(weakest)
                return
        rest[target] = strength

    def shrink(self, size: int) -> None:
        """Drop the lightest edges, so that at most `size` are left."""
        parts = [part.values() for node in self.nodes for part in (node.top, node.rest)]
        dropped = sorted(chain.from_iterable(parts))[-size - 1]
        for node in self.nodes:
            node.top, node.rest = (
                {target: strength for target, strength in part.items() if strength > dropped}
                for part in (node.top, node.rest)
            )
            node.floor, node.packed = 0.0, None
        self._count_edges()

    def state(self) -> dict[str, Any]:
        nodes = [
            [node.total, [*node.top, *node.rest], [*node.top.values(), *node.rest.values()]]
            for node in self.nodes
        ]
        return {"unit": self.unit, "nodes": nodes}

    def restore(self, state: dict[str, Any]) -> None:
        self.unit, self.nodes = state["unit"], []
        for total, targets, strengths in state["nodes"]:
            node, edges = Node(), [*zip(targets, strengths, strict=True)]
            node.total, node.top, node.rest = total, dict(edges[: self._width]), dict(edges[self._width :])
            self.nodes.append(node)
        self._count_edges()

    def _count_edges(self) -> None:
        self.edges = sum(len(node.top) + len(node.rest) for node in self.nodes)
