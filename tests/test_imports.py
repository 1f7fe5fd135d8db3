import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def imported(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_imports_run_one_way():
    assert not {name.split(".")[0] for name in imported("nssr_jax")} & {"experiments"}
    assert {name.split(".")[0] for name in imported("streamgraph")} <= {
        *sys.stdlib_module_names,
        "streamgraph",
        "numpy",
    }


def test_experiments_use_public_names_only():
    assert not [name for name in imported("experiments") if name.startswith(("nssr_jax.", "streamgraph."))]


@pytest.mark.parametrize(
    "program",
    [
        "import streamgraph, sys; assert not {'jax', 'numpy'} & set(sys.modules)",
        "import nssr_jax as nj, sys; nj.read_log; nj.leave_one_out(nj.demo_log());"
        "assert 'jax' not in sys.modules",
        "import sys; from nssr_jax.cli import main; assert not main(['--help']); assert 'numpy' not in "
        "sys.modules;assert not main(['inspect', 'demo']) and not main(['stream', 'demo']); assert 'jax' "
        "not in sys.modules",
        "import jax, nssr_jax as nj; before = dict(jax.config.values);"
        "[getattr(nj, name) for name in nj.__all__];"
        "assert all(jax.config.values[key] == value for key, value in before.items());"
        "jax.config.update('jax_num_cpu_devices', 2)",  # fails once a backend has started
    ],
)
def test_importing_has_no_side_effects(program):
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)
