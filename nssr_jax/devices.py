"""How work is cut to suit the device."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, wraps
from typing import Any, TypeVar

import jax
from platformdirs import user_cache_path

from nssr_jax import sharding

Task = TypeVar("Task")
Result = TypeVar("Result")

CPU_PIECE_CELLS = 400  # with its attention weights, about what one core's cache holds
ACCELERATOR_PIECE_CELLS = 2**16
MAX_LANES = 8


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def fence(arrays: Result) -> Result:
    """Make the compiler store these: on a CPU, loops fused across such places do not vectorise."""
    return jax.lax.optimization_barrier(arrays) if on_cpu() else arrays


def piece_rows(width: int, cpu_cells: int) -> int:
    """How many packed rows to compute at a time."""
    return sharding.size() * max(1, (cpu_cells if on_cpu() else ACCELERATOR_PIECE_CELLS) // width)


def lanes() -> int:
    """How many compiled calls to run at once. XLA spreads small operations poorly over CPU cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_LANES) if on_cpu() and not sharding.is_active() else 1


def use_compilation_cache(folder: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled programs on disk for later processes. This changes JAX's settings for the whole process.

    The default is the folder that JAX was already given, or else one in the user's cache.
    """
    folder = (
        folder or jax.config.values["jax_compilation_cache_dir"] or user_cache_path("nssr-jax") / "compiled"
    )
    jax.config.update("jax_compilation_cache_dir", os.fspath(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(lanes(), thread_name_prefix="nssr")


def in_lanes(function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """`map`, with a few tasks under way at once."""
    tasks = list(tasks)
    if len(tasks) == 1 or lanes() == 1:
        yield from map(function, tasks)
        return
    running: deque[Future[Result]] = deque()
    for task in tasks:
        running.append(_threads().submit(lambda task: jax.block_until_ready(function(task)), task))
        if len(running) > 2 * lanes():
            yield running.popleft().result()
    for future in running:
        yield future.result()


def jit_model(
    function: Callable[..., Any], *, donate: bool = False, in_a_lane: bool = False
) -> Callable[..., Any]:
    """`jax.jit` for a function of some settings, then arrays. `donate` lets it reuse the first arrays."""
    # JAX 0.10 drops optimisation barriers before it fuses loops, which then do not vectorise.
    skipped_passes = "cse_barrier_expander" + ",cpu-parallel-task-assigner" * in_a_lane
    cpu_options = {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": skipped_passes}

    # Deferred, because asking for the backend at import would fix it before the caller can choose.
    @cache
    def compiled() -> Callable[..., Any]:
        options = cpu_options if on_cpu() else None
        return jax.jit(function, static_argnums=0, donate_argnums=(1,) * donate, compiler_options=options)

    return wraps(function)(lambda *args: compiled()(*args))
