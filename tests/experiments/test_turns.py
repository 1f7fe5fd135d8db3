import sys
from pathlib import Path

import pytest

from experiments.peers.turns import worker

WORKER = """
from pathlib import Path
from experiments.peers.turns import hand_over

def work(trace):
    for turn in range(2):
        print("chatter")
        Path(trace).write_text(str(turn))
        hand_over(turn=turn)
"""


def test_a_worker_runs_only_on_its_turn_and_its_end_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counter.py").write_text(WORKER)
    with worker(sys.executable, "counter.work", {"trace": "trace"}) as reports:
        for turn in range(2):
            assert next(reports)["turn"] == turn == int(Path("trace").read_text())
        with pytest.raises(ChildProcessError, match="stopped early"):
            next(reports)
