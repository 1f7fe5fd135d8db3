"""Several compiled calls at once: XLA spreads small operations poorly over a CPU's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import jax

from nssr_jax.ops import sharding
from nssr_jax.ops.device import tuned

MAX_THREADS = 8


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def are_useful() -> bool:
    return tuned() and not sharding.is_active()


def count() -> int:
    return min(cores(), MAX_THREADS) if are_useful() else 1


def each[Task, Result](function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """`map`, with a few tasks under way at once."""
    tasks = list(tasks)
    if len(tasks) == 1 or (threads := count()) == 1:
        yield from map(function, tasks)
        return
    running: deque[Future[Result]] = deque()
    for task in tasks:
        running.append(_pool(threads).submit(lambda task: jax.block_until_ready(function(task)), task))
        if len(running) > 2 * threads:
            yield running.popleft().result()
    for future in running:
        yield future.result()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="nssr")
