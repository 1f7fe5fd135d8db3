import os
from importlib.util import cache_from_source

import jax
import pytest
from hypothesis import settings
from jaxtyping import _import_hook

# The import hook of jaxtyping 0.3.11 predates two signatures of Python 3.15's importlib.
_import_hook.cache_from_source = lambda path, _, **tag: cache_from_source(path, **tag)
_with_checks = _import_hook._JaxtypingLoader.source_to_code
_import_hook._JaxtypingLoader.source_to_code = lambda self, data, path, *_: _with_checks(self, data, path)

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_enable_compilation_cache", False)  # commands run in this process would switch it on
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # for the processes that tests start
jax.config.update("jax_disable_most_optimizations", True)  # compiling is most of the time that tests take
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_configure(config):
    # Only a CPU repeats a result bit for bit, so only `pytest -m gpu` gets to see an accelerator.
    if config.option.markexpr != "gpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
        jax.config.update("jax_platforms", "cpu")


@pytest.fixture(autouse=True)
def no_real_data(monkeypatch, tmp_path):
    monkeypatch.setenv("NSSR_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
