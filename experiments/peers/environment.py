"""Virtual environments for peers whose dependencies clash with ours."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from experiments.datasets import cache_folder

RECTOOLS = ("rectools[torch]==0.19.0", "torch==2.16.0")
PYTHON = "python3.13"  # the latest that RecTools installs on


def python_with(requirements: tuple[str, ...]) -> Path:
    """The interpreter of an environment with these packages, which is made on first use.

    NSSR_PEER_PYTHON names one to use instead, for a machine that cannot install anything.
    """
    if ready := os.environ.get("NSSR_PEER_PYTHON"):
        return Path(ready)
    folder = cache_folder() / "peers" / hashlib.sha256(repr((requirements, PYTHON)).encode()).hexdigest()[:12]
    python, finished = folder / "bin" / "python", folder / "installed"
    if not finished.exists():
        if not shutil.which(PYTHON):
            raise OSError(f"the peers need {PYTHON} on the PATH, or an interpreter in NSSR_PEER_PYTHON")
        print(f"installing {' '.join(requirements)} into {folder}", file=sys.stderr)
        for command in (
            [PYTHON, "-m", "venv", "--clear", folder],
            [python, "-m", "pip", "install", *requirements],
        ):
            if subprocess.run(list(map(str, command)), stdout=sys.stderr).returncode:
                raise OSError(f"could not install {' '.join(requirements)}; the installer's output is above")
        finished.touch()
    return python
