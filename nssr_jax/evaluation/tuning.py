"""`tune`: a search for a model's settings, which sees validation alone."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import streamgraph as sg
from nssr_jax.data.holdout import Holdout
from nssr_jax.data.splits import Split
from nssr_jax.evaluation.metrics import evaluate
from nssr_jax.models import MODELS
from nssr_jax.models.base import Model
from nssr_jax.train.loop import MAX_EPOCHS, VALIDATION_CUTOFF, VALIDATION_METRIC, EpochReport, Run, fit

Row = dict[str, Any]


@dataclass(frozen=True)
class Tuning:
    """What a search found.

    Args:
        model: The winner, ready for `fit`.
        score: Its NDCG@100 on validation.
        trials: For each, its number as "trial", the "settings" tried, its "state" ("complete", "pruned" or
            "failed"), its "score", the "epochs" it ran, and its "curve" of (epoch, score).
        edges: The winner's settings that lie at the "low" or "high" end of their range, which may be too
            narrow.
    """

    model: Model
    score: float
    trials: list[Row]
    edges: dict[str, str]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Tuning":
        """The result so far of the search that `tune` keeps in the file at `path`."""
        saved = _read(Path(path))
        try:
            start = MODELS.find(saved["search"]["model"])(**saved["search"]["settings"])
            return cls._of(start, saved["trials"])
        except (KeyError, TypeError) as error:
            raise ValueError(f"cannot open the search in {path}: {error!r}") from None

    @classmethod
    def _of(cls, start: Model, rows: list[Row]) -> "Tuning":
        if not (complete := [row for row in rows if row["state"] == "complete"]):
            raise ValueError(f"no trial could be trained: {rows[-1]['error']}")
        best = max(complete, key=lambda row: row["score"])
        return cls(start.varied(**best["settings"]), best["score"], rows, best["edges"])


def tune(
    model: Model | type[Model],
    split: Split | Holdout,
    *,
    trials: int = 20,
    space: Mapping[str, Any] | None = None,
    path: str | os.PathLike[str] | None = None,
    epochs: int = MAX_EPOCHS,
    seed: int = 0,
    patience: int | None = None,
    validate_every: int = 1,
    exclude_seen: bool | None = None,
    progress: bool = True,
) -> Tuning:
    """Search for the settings with the best NDCG@100 on validation. It needs the extra `tune`.

    Args:
        model: Its settings, which the first trial has and the search varies; or a class, for `suited_to`.
        split: Only its `train` and `valid` are read. A holdout serves as those two.
        trials: How many in all, with those already in `path`.
        space: For each setting, a range `(low, high)` or a list of choices; by default `search_space()`.
        path: A JSON file that keeps each trial as it ends. The same search goes on from there.
        epochs: At most this many a trial. The rest are as for `fit`.
    """
    if not find_spec("optuna"):
        raise ValueError('tuning is an extra: pip install "nssr-jax[tune]"')
    from nssr_jax.evaluation.search import Search

    if not isinstance(split, Split | Holdout):
        raise TypeError(f"expected a split, such as leave_one_out(log), not a {type(split).__name__}")
    train, valid = (split.train, split.valid) if isinstance(split, Split) else (split.history, split)
    if isinstance(model, type) and issubclass(model, Model):
        model = model.suited_to(train, exclude_seen=exclude_seen)
    if not isinstance(model, Model):
        raise TypeError(f"expected a model such as NSSR, not {model!r}")
    sg.require_count("trials", trials)
    run = Run(epochs, seed, patience, validate_every, progress=progress)
    search = Search(model, dict(model.search_space() if space is None else space), epochs, seed)
    options: dict[str, Any] = {"epochs": epochs, "seed": seed, "patience": patience}
    options |= {"validate_every": validate_every, "exclude_seen": exclude_seen}
    facts = {"model": model.name, "settings": asdict(model), "space": repr(search.space)} | options
    facts["data"] = [part.fingerprint() for part in (train, valid.history, valid.targets)]
    rows = [] if path is None else _earlier_trials(Path(path), json.loads(_text(facts)))

    def score_of(candidate: Model, on_epoch: Any) -> float:
        def report(report: EpochReport) -> None:
            if report.metrics:
                on_epoch(report.epoch, report.metrics[VALIDATION_METRIC])

        fitted = fit(candidate, train, valid=valid, on_epoch=report, progress=False, **options)
        return evaluate(fitted, valid, [VALIDATION_CUTOFF])[VALIDATION_METRIC]

    while len(rows) < trials:
        rows.append(row := search.next_trial(rows, score_of))
        if path is not None:
            with sg.replacing(path) as unfinished:
                unfinished.write_text(_text({"search": facts, "trials": rows}))
        outcome = row["error"] if row["score"] is None else f"{VALIDATION_METRIC} {row['score']:.4f}"
        run.tell(f"trial {row['trial']} of {trials} {row['state']}: {outcome} with {row['settings']}")
    return Tuning._of(model, rows)


def _earlier_trials(path: Path, facts: dict[str, Any]) -> list[Row]:
    if not path.exists():
        return []
    saved = _read(path)
    if changed := [name for name in facts if saved["search"].get(name) != facts[name]]:
        raise ValueError(
            f"the search in {path} was made with other {', '.join(changed)}: use the same, or another file"
        )
    return saved["trials"]


def _read(path: Path) -> dict[str, Any]:
    try:
        saved = json.loads(path.read_bytes())
        return {"search": dict(saved["search"]), "trials": [saved["trials"][0], *saved["trials"][1:]]}
    except (ValueError, LookupError, TypeError):
        raise ValueError(f"{path} holds no search, so it is left alone; choose another file") from None


def _text(value: Any) -> str:
    return json.dumps(value, indent=1, default=np.generic.item) + "\n"
