"""One trial of a search, chosen and pruned by Optuna from the rows of the earlier ones."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import optuna
from optuna.trial import TrialState, create_trial

from nssr_jax.evaluation import spaces
from nssr_jax.models.base import Model

RANDOM_TRIALS = 6  # before the sampler goes by the scores
UNPRUNED_TRIALS = 3
UNPRUNED_EPOCHS = 10  # or a quarter of all: slow learners and strong dropout start behind

Row = dict[str, Any]


class Search:
    """A trial depends on the earlier rows alone, so a resumed search is the uninterrupted one."""

    def __init__(self, start: Model, space: dict[str, Any], epochs: int, seed: int) -> None:
        if not space:
            raise ValueError(f"{start.name} has no settings to search")
        self.start, self.epochs, self.seed = start, epochs, seed
        self._own = asdict(start) | getattr(start, "encoder_settings", {})
        self.space = {name: spaces.checked(name, space[name], self._own.get(name)) for name in space}
        self.distributions = {name: spaces.distribution(values) for name, values in self.space.items()}
        for name, values in self.space.items():
            try:
                start.varied(**{name: values[0]})
            except TypeError:
                raise ValueError(f"{start.name} has no setting {name!r} that takes {values[0]!r}") from None
            except ValueError:  # it may suit other settings of the space
                continue

    def next_trial(
        self, rows: list[Row], score_of: Callable[[Model, Callable[[int, float], None]], float]
    ) -> Row:
        """`score_of` trains a model, and calls back with each validated epoch and its score."""
        trial, curve = self._ask(rows), []
        settings = {name: spaces.rounded(self.space[name], value) for name, value in trial.params.items()}

        def on_epoch(epoch: int, score: float) -> None:
            curve.append([epoch, score])
            trial.report(score, epoch)
            if epoch < self.epochs and trial.should_prune():
                raise optuna.TrialPruned

        row: Row = {"trial": len(rows) + 1, "settings": settings}
        if same := [earlier for earlier in rows if earlier["settings"] == settings]:
            return same[0] | row
        try:
            row |= {"state": "complete", "score": score_of(self.start.varied(**settings), on_epoch)}
        except optuna.TrialPruned:
            row |= {"state": "pruned", "score": max(score for _, score in curve)}
        except (ValueError, FloatingPointError, MemoryError) as error:
            row |= {"state": "failed", "score": None, "error": str(error)}
        edges = {name: end for name in settings if (end := spaces.edge(self.space[name], settings[name]))}
        return row | {"epochs": curve[-1][0] if curve else None, "curve": curve, "edges": edges}

    def _ask(self, rows: list[Row]) -> optuna.Trial:
        seed = hash((self.seed, len(rows))) % 2**32
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        pruner = optuna.pruners.MedianPruner(UNPRUNED_TRIALS, min(UNPRUNED_EPOCHS, self.epochs // 4))
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces each study
        study = optuna.create_study(sampler=sampler, pruner=pruner, direction="maximize")
        optuna.logging.set_verbosity(verbosity)
        study.add_trials(map(self._finished, rows))
        if not rows:
            own = {name: self._own[name] for name in self.space if name in self._own}
            study.enqueue_trial(
                {name: own[name] for name in own if spaces.holds(self.space[name], own[name])}
            )
        return study.ask(self.distributions)

    def _finished(self, row: Row) -> optuna.trial.FrozenTrial:
        """A failed one counts as pruned, so that the sampler keeps away from it."""
        return create_trial(
            state=TrialState.COMPLETE if row["state"] == "complete" else TrialState.PRUNED,
            value=row["score"],
            params=row["settings"],
            distributions=self.distributions,
            intermediate_values=dict(row["curve"]),
        )
