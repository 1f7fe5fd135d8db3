"""Which form of the operations runs, and how programs are compiled for it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

import jax
from platformdirs import user_cache_path

from nssr_jax.checks import require_choice

CACHE_BYTES = 2**28

_plain = ContextVar("plain", default=False)


def tuned() -> bool:
    """Whether the CPU twins run. `NSSR_OPS=plain` gives a CPU the path of an accelerator."""
    return _has_twins(os.environ.get("NSSR_OPS") or "auto") and not _plain.get()


@cache
def _has_twins(asked: str) -> bool:
    require_choice("NSSR_OPS", asked, ("auto", "plain"))
    return asked == "auto" and jax.default_backend() == "cpu"


@contextmanager
def plain() -> Iterator[None]:
    """Trace the plain forms, whatever the device."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def stored[Arrays](arrays: Arrays) -> Arrays:
    """Make a CPU's compiler store these: loops fused across such places do not vectorise."""
    return jax.lax.optimization_barrier(arrays) if tuned() else arrays


def jit(function: Callable[..., Any], *, donate: bool = False, threaded: bool = False) -> Callable[..., Any]:
    """`jax.jit` for a function of one static value, then arrays.

    `donate` lets it reuse the first arrays. A `threaded` function keeps to one core, as several run at once.
    """
    # JAX 0.10 drops optimisation barriers before it fuses loops, which then do not vectorise.
    skipped_passes = "cse_barrier_expander" + ",cpu-parallel-task-assigner" * threaded
    cpu_options = {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": skipped_passes}

    # Deferred, because asking for the backend at import would fix it before the caller can choose.
    @cache
    def compiled(is_tuned: bool) -> Callable[..., Any]:
        own_copy = wraps(function)(lambda *args: function(*args))  # JAX keeps one trace for each function
        options = cpu_options if is_tuned else None
        return jax.jit(own_copy, static_argnums=0, donate_argnums=(1,) * donate, compiler_options=options)

    return wraps(function)(lambda *args: compiled(tuned())(*args))


@contextmanager
def explaining_memory() -> Iterator[None]:
    """Turn the runtime's report of a failed allocation into a MemoryError of one line."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        raise MemoryError("out of memory: lower dim, max_len, heads, negatives or batch_size") from None


def use_compilation_cache(folder: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled programs on disk for later processes. This changes JAX's settings for the whole process.

    Args:
        folder: By default the one that JAX was already given, or else one in the user's cache, which
            keeps the 256 MiB that were used last.
    """
    if not (folder := folder or jax.config.values["jax_compilation_cache_dir"]):
        folder = user_cache_path("nssr-jax") / "compiled"
        if jax.config.values["jax_compilation_cache_max_size"] < 0:
            jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    jax.config.update("jax_compilation_cache_dir", os.fspath(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
