"""Items kept in order of a count that only rises."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable
from itertools import chain, starmap

# An item's index and its count share one integer key, `index - count * UNIT`. Ascending keys then run from
# the highest count down, with ties to the item seen first, and compare exactly.
UNIT = 1 << 32
INDEX = UNIT - 1
BLOCK = 512


class Leaderboard:
    """Holds the items from a count of `floor` up, in blocks, so that an update moves few entries."""

    __slots__ = ("_blocks", "_floor")

    def __init__(self, floor: int, counts: Iterable[tuple[int, int]] = ()) -> None:
        keys = sorted(index - count * UNIT for index, count in counts if count >= floor)
        runs = [keys[first : first + BLOCK] for first in range(0, len(keys) or 1, BLOCK)]
        self._blocks = [([key & INDEX for key in run], array("q", run)) for run in runs]
        self._floor = floor

    def indices(self) -> Iterable[int]:
        """Best first."""
        blocks = self._blocks
        return blocks[0][0] if len(blocks) == 1 else chain.from_iterable(block[0] for block in blocks)

    def entries(self) -> Iterable[tuple[int, int]]:
        """`(index, key)`, best first."""
        blocks = self._blocks
        return zip(*blocks[0]) if len(blocks) == 1 else chain.from_iterable(starmap(zip, blocks))  # noqa: B905

    def promote(self, index: int, count: int) -> None:
        """Note that an item's count has risen by one, to `count`, which is at least the floor."""
        blocks, key = self._blocks, index - count * UNIT
        if count > self._floor:
            block = 0 if len(blocks) == 1 else self._block_of(key + UNIT)
            indices, keys = blocks[block]
            at = bisect_left(keys, key + UNIT)
            del indices[at], keys[at]
            if not keys and len(blocks) > 1:
                del blocks[block]
        block = 0 if len(blocks) == 1 else self._block_of(key)
        indices, keys = blocks[block]
        at = bisect_left(keys, key)
        indices.insert(at, index)
        keys.insert(at, key)
        if len(keys) > 2 * BLOCK:
            blocks[block : block + 1] = (indices[:BLOCK], keys[:BLOCK]), (indices[BLOCK:], keys[BLOCK:])

    def _block_of(self, key: int) -> int:
        return bisect_left(self._blocks, key, 0, len(self._blocks) - 1, key=lambda block: block[1][-1])
