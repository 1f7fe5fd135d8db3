import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from typer.testing import CliRunner

from experiments import datasets, streams
from experiments.bench.__main__ import app as bench
from experiments.command import Target, application
from experiments.reproduce import app as reproduce

STREAMS = ["ml-1m", "beauty-5core", "online-retail"]


@pytest.mark.parametrize(
    ("app", "target", "usual"),
    [
        (reproduce, "best", [*STREAMS, "tokyo-stand-in"]),
        (reproduce, "stream-records", STREAMS),
        (reproduce, "live-records", STREAMS),
        (bench, "live", STREAMS),
        (bench, "sizes", ["online-retail", "tokyo-stand-in", "ml-1m"]),
    ],
)
def test_a_target_of_several_logs_reads_only_those_named(app, target, usual, tmp_path, monkeypatch):
    """Each log loads as something with no content, so the target stops once it has asked for all."""
    read = []

    class Empty:
        def __init__(self, name):
            read.append(name)

        def __getattr__(self, name):
            if name == "data":
                return self
            raise FileNotFoundError(name)

    monkeypatch.setattr(streams, "load", Empty)
    monkeypatch.setattr(datasets, "load", Empty)
    monkeypatch.setattr(datasets, "whole", Empty)

    def logs(*words):
        read.clear()
        CliRunner().invoke(app, [target, *words, "--out", str(tmp_path)], catch_exceptions=False)
        return list(dict.fromkeys(read))

    assert logs() == usual
    assert logs("--dataset", "ml-1m") == ["ml-1m"]
    assert logs("--dataset", "demo,ml-1m") == ["demo", "ml-1m"]


def failing(work, tmp_path):
    def target(request):
        """Fail."""
        work()

    return CliRunner().invoke(application({"it": Target(target, 1)}), ["it", "--out", str(tmp_path)])


@pytest.mark.parametrize("library", [np, jnp], ids=["numpy", "jax"])
def test_running_out_of_memory_is_one_line(library, tmp_path):
    result = failing(lambda: np.asarray(library.ones((2**28, 2**28), np.float32)), tmp_path)
    assert result.stderr.startswith("error: out of memory") and len(result.stderr.splitlines()) == 1


def test_a_bug_keeps_its_traceback(tmp_path):
    assert isinstance(failing(lambda: {}["key"], tmp_path).exception, KeyError)


def test_without_networkx_the_benchmarks_load_and_say_what_to_install(tmp_path):
    program = "import sys; sys.modules['networkx'] = None; from experiments.bench.__main__ import app; app()"
    words = ["stream", "--models", "fused", "--out", tmp_path]
    result = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
    assert result.stderr == 'error: the peer of fused needs networkx: pip install ".[bench]"\n'
