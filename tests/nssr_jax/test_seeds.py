import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import nssr_jax as nj
from nssr_jax.cli import main
from nssr_jax.evaluation.seeds import paired
from tests.helpers import make_log, ring_csv


def test_one_seed_a_side_is_the_paired_t_test():
    ours, theirs = np.random.default_rng(0).random((2, 1, 40))
    truth = stats.ttest_rel(ours[0], theirs[0])
    assert paired(ours, theirs) == pytest.approx((np.ptp(truth.confidence_interval()) / 2, truth.pvalue))


def test_seeds_that_move_all_users_alike_are_welchs_test():
    ours, theirs = np.array([0.3, 0.34, 0.35]), np.array([0.28, 0.31])
    truth = stats.ttest_ind(ours, theirs, equal_var=False).pvalue
    assert paired(ours[:, None] + np.zeros(50), theirs[:, None] + np.zeros(50)).p == pytest.approx(truth)


def test_seeds_share_a_row():
    pop = nj.fit(nj.Pop(), make_log({"u": "abc"}), exclude_seen=False)
    seeds = [replace(pop, weights={"bias": np.array(bias, np.float32)}) for bias in ([3, 2, 1], [1, 2, 3])]
    holdout = nj.Holdout(
        make_log(dict.fromkeys("wxyz", "b")), make_log(dict(zip("wxyz", "aaac", strict=True)))
    )
    both, first = nj.compare({"both": seeds, "first": seeds[0]}, holdout, ks=[1]).rows
    assert (both["seeds"], both["hit@1"], both["sd_hit@1"]) == pytest.approx((2, 0.5, 0.125**0.5))
    assert first["p_against_best"] is None and 0.5 < both["p_against_best"] < 1
    with pytest.raises(ValueError, match="same settings"):
        nj.compare([[pop, replace(pop, exclude_seen=True)]], holdout)


ROWS = [{"model": "=a_b&c", "hit": 0.123456, "sd_hit": 0.01, "ci": [0.1, 0.2]}, {"model": "[x]", "hit": -1.0}]
COLUMNS = {"model": "", "hit": ".2f", "sd_hit": ".2f", "ci": ".1f", "absent": ""}


def test_csv_keeps_every_digit_and_runs_no_formula():
    assert nj.format_table(ROWS, COLUMNS, "csv").splitlines() == [
        "model,hit,sd_hit,ci_low,ci_high",
        "'=a_b&c,0.123456,0.01,0.1,0.2",
        "[x],-1.0,,,",
    ]


def test_latex_escapes_text_and_joins_deviations():
    assert nj.format_table(ROWS, COLUMNS, "latex").splitlines()[:-2] == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"model & hit & ci \\",
        r"\midrule",
        r"=a\_b\&c & 0.12 $\pm$ 0.01 & 0.1 to 0.2 \\",
        r"{[}x] & -1.00 &  \\",
    ]


def test_the_command_prints_a_table_alone_and_draws_each_seed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("ring.csv").write_text(ring_csv())
    words = "tune ring.csv --model ease --trials 2 --search trend=0.1:0.2 --out found"
    assert main(words.split()) == 0
    capsys.readouterr()
    words = "evaluate ring.csv --models fpmc --dim 8 --epochs 2 --seed 4 --seeds 2"
    words += " --tuned found --format csv --plot"
    assert main([*words.split(), "missing/curves.png"]) == 1 and "epoch" not in capsys.readouterr().err
    assert main([*words.split(), "curves.svg"]) == 0
    *_, fpmc, tuned = csv.DictReader(capsys.readouterr().out.splitlines())
    assert float(fpmc["sd_ndcg@10"]) > 0 and not tuned["sd_ndcg@10"] and "trend=0.1" in tuned["model"]
    assert all(f"fpmc, seed {seed}" in Path("curves.svg").read_text() for seed in (4, 5))
