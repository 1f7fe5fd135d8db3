import json
import os
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from experiments import results
from experiments.bench.__main__ import app

# PyTorch is not among the tests' packages, so this takes the peers' turns, at a second an epoch.
PEER = r"""
import json, re, sys

steps = 16 if "rectools" in sys.argv[2] else int(re.search(r"'steps': (\d+)", sys.argv[2])[1])
report = {"seconds": 1, "steps": steps, "positions": 128 * 9, "peak_gib": 0, "versions": "A stand-in"}
while print("measured: " + json.dumps(report), flush=True) or sys.stdin.readline():
    pass
"""


def test_the_script_goes_on_past_a_failure_and_its_results_can_be_recorded(tmp_path, monkeypatch):
    log, peer, out = tmp_path / "log.csv", tmp_path / "peer", tmp_path / "out"
    events = (f"{user},{(user + day) % 30},{10**9 + day}\n" for user in range(128) for day in range(12))
    log.write_text("user,item,time\n" + "".join(events))
    peer.write_text(f"#!{sys.executable}{PEER}")
    peer.chmod(0o755)
    words = ["--dataset", str(log), "--out", str(out)]
    environment = os.environ | {"PYTHON": sys.executable, "NSSR_PEER_PYTHON": str(peer)}
    environment |= {"PYTEST_ADDOPTS": "-n 0", "CUDA_VISIBLE_DEVICES": ""}
    ended = subprocess.run(
        [results.ROOT / ".ci/gpu", *words], env=environment, capture_output=True, text=True
    )
    failed = [line.split()[1] for line in ended.stderr.splitlines() if line.startswith("failed: ")]
    assert (ended.returncode, failed) == (1, ["pytest"]), ended.stderr  # there is no GPU
    rows = {path.name[:-13]: json.loads(path.read_text())["rows"] for path in out.glob("*-log.csv.json")}
    assert set(rows) == {"gpu-epoch", "gpu-large", "gpu-accuracy", "gpu-catalogue", "cores"}
    assert rows["gpu-epoch"][0]["times_rectools"] == 1 / rows["gpu-epoch"][0]["s/epoch"]
    assert [row["hit@10"] > 0.9 for row in rows["gpu-accuracy"]] == [True, True]

    monkeypatch.setattr(results, "ROOT", tmp_path)
    monkeypatch.setattr(results, "RESULTS", tmp_path / "results")
    Path(out / "gpu-epoch-log.csv.json").rename(out / "gpu-epoch.json")
    (page := tmp_path / "BENCHMARKS.md").write_text("<!-- gpu-epoch -->\n<!-- end -->")
    assert CliRunner().invoke(app, ["gpu-epoch", "--out", str(out), "--reuse", "--record"]).exit_code == 0
    assert "torch-nssr-compiled" in page.read_text() and "A stand-in" in page.read_text()
