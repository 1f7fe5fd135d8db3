"""Is a model better than the baselines, and how sure is that?"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Float

from nssr_jax.data.holdout import Holdout
from nssr_jax.data.log import Log
from nssr_jax.data.splits import FEWEST_USERS
from nssr_jax.evaluation.intervals import Z, wilson
from nssr_jax.evaluation.metrics import Ranking, rank
from nssr_jax.evaluation.seeds import averaged, paired
from nssr_jax.models.base import Model
from nssr_jax.models.counting import BuyAgain, InCart, Pop, RecentPop, Transitions
from nssr_jax.models.linear import EASE, ItemKNN
from nssr_jax.models.tifu import TIFUKNN
from nssr_jax.ops.scores import MISS
from nssr_jax.serving.recommender import Recommender

RIVALS = (Pop(), RecentPop(), BuyAgain(), Transitions())
BASELINES = (*RIVALS, ItemKNN(), EASE())
BASELINE_KINDS = (*map(type, BASELINES), TIFUKNN, InCart)
KINDS = {"new": "new items", "repeat": "repeats"}

Runs = Recommender | Iterable[Recommender]
Rankings = Mapping[str, list[Ranking]]  # by label, one for each seed


@dataclass(frozen=True)
class Verdict:
    """A model against the best baseline.

    Args:
        model: Its label.
        rival: The label of that baseline.
        metric: What both were scored by.
        score: The model's mean.
        rival_score: The baseline's.
        margin: The 95% half-width of their difference, user by user, and over seeds if there are several.
        users: How many were scored.
        kinds: Where lists hold both, the same for "new" items and for "repeat" ones, each among its own kind
            and against its own best baseline. A win must be ahead on both.
    """

    model: str
    rival: str
    metric: str
    score: float
    rival_score: float
    margin: float
    users: int
    kinds: "dict[str, Verdict]" = field(default_factory=dict)

    @property
    def beats_rivals(self) -> bool:
        return self._leads and not self._behind

    def __str__(self) -> str:
        if self.users < FEWEST_USERS:
            outcome = f"has too few users to be told from {self.rival}"
        elif not self._leads:
            doubt = "" if self.rival_score - self.score >= self.margin else " by more than chance"
            outcome = f"does not beat {self.rival}{doubt}"
        elif self._behind:
            outcome = f"does not beat the baselines on {' or '.join(self._behind)}, though it leads overall"
        else:
            outcome = f"beats the best baseline, {self.rival}"
        kinds = (f"\n  {KINDS[kind]}: {part._figures}" for kind, part in self.kinds.items())
        return f"{self.model} {outcome}: {self._figures}{''.join(kinds)}"

    @property
    def _leads(self) -> bool:
        return self.users >= FEWEST_USERS and self.score - self.rival_score > self.margin

    @property
    def _behind(self) -> list[str]:
        return [KINDS[kind] for kind, part in self.kinds.items() if part.score < part.rival_score]

    @property
    def _figures(self) -> str:
        difference = f"difference {self.score - self.rival_score:+.4f} +/- {self.margin:.4f}"
        scores = f"{self.metric} {self.score:.4f} against {self.rival}'s {self.rival_score:.4f}"
        return f"{scores} ({difference}; {self.users:,} users)"


@dataclass(frozen=True)
class Comparison:
    """`rows` has one for every recommender, in order, and `verdicts` one for each that is no baseline."""

    rows: list[dict[str, Any]]
    verdicts: list[Verdict]


def baselines_for(log: Log) -> tuple[Model, ...]:
    return BASELINES if log.is_target().all() else (*BASELINES, InCart())


def compare(
    recommenders: Mapping[str, Runs] | Iterable[Runs], holdout: Holdout, ks: Iterable[int] = (10,)
) -> Comparison:
    """Score recommenders, each with its own `exclude_seen`, and judge them against the baselines among them.

    Args:
        recommenders: By label, or a list; there, those of one model are labelled by how they differ. In
            place of one there can be a list of its seeds, which share a row.
        holdout: Such as `split.test`.
        ks: The cut-offs. Verdicts and `p_against_best` use the first.
    """
    given = [*recommenders.values()] if isinstance(recommenders, Mapping) else [*recommenders]
    groups, ks = [[each] if isinstance(each, Recommender) else [*each] for each in given], list(ks)
    if any(len({(repr(each.model), each.exclude_seen) for each in group}) != 1 for group in groups):
        raise ValueError("a list of seeds needs one or more recommenders, all with the same settings")
    labels = recommenders if isinstance(recommenders, Mapping) else _labels([group[0] for group in groups])
    named = dict(zip(labels, groups, strict=True))
    rankings = {label: [rank(fitted, holdout) for fitted in named[label]] for label in named}
    excluding = {label: named[label][0].exclude_seen for label in named}
    values, rows = _ndcgs(rankings, excluding, ks[0]), []
    best = max(values, key=lambda label: values[label].mean(), default="")
    for label in named:
        seeds = [_row(*run, holdout, ks) for run in zip(named[label], rankings[label], strict=True)]
        chance = None if label == best else paired(values[label], values[best]).p
        rows.append({"model": label} | averaged(seeds) | {"p_against_best": chance})
    baselines = [label for label in named if type(named[label][0].model) in BASELINE_KINDS]
    judged = [label for label in named if baselines and label not in baselines]
    return Comparison(rows, [_judge(label, baselines, rankings, excluding, ks[0]) for label in judged])


def judge(fitted: Recommender, baselines: list[Recommender], holdout: Holdout, k: int) -> Verdict:
    rankings = {each.model.name: [rank(each, holdout)] for each in (fitted, *baselines)}
    excluding = dict.fromkeys(rankings, fitted.exclude_seen)
    return _judge(fitted.model.name, [each.model.name for each in baselines], rankings, excluding, k)


def _labels(recommenders: list[Recommender]) -> list[str]:
    facts = [asdict(fitted.model) | {"exclude_seen": fitted.exclude_seen} for fitted in recommenders]
    labels = []
    for fitted, own in zip(recommenders, facts, strict=True):
        alike = [
            other
            for each, other in zip(recommenders, facts, strict=True)
            if each.model.name == fitted.model.name
        ]
        differing = [
            f"{name}={value}" for name, value in own.items() if any(other[name] != value for other in alike)
        ]
        labels.append(fitted.model.name + f" ({', '.join(differing)})" * bool(differing))
    totals = Counter(labels)
    return [
        f"{label} #{labels[: n + 1].count(label)}" if totals[label] > 1 else label
        for n, label in enumerate(labels)
    ]


def _ndcgs(
    rankings: Rankings, excluding: Mapping[str, bool], k: int
) -> dict[str, Float[np.ndarray, "seeds users"]]:
    return {
        name: np.array([ranking.per_user(k, excluding[name])[f"ndcg@{k}"] for ranking in seeds])
        for name, seeds in rankings.items()
    }


def _judge(
    label: str, baselines: list[str], rankings: Rankings, excluding: Mapping[str, bool], k: int
) -> Verdict:
    def verdict(rankings: Rankings) -> Verdict:
        values = _ndcgs(rankings, excluding, k)
        best = max(rankings.keys() - {label}, key=lambda name: (values[name].mean(), name))
        ours, theirs = values[label], values[best]
        margin = paired(ours, theirs).margin
        return Verdict(
            label, best, f"ndcg@{k}", float(ours.mean()), float(theirs.mean()), margin, ours.shape[1]
        )

    rankings, kinds = {name: rankings[name] for name in (label, *baselines)}, {}
    for kind in () if excluding[label] else KINDS:
        # Every model is judged on the same targets, whichever items it knows.
        repeated = np.any([ranking.repeated() for seeds in rankings.values() for ranking in seeds], 0)
        parts = {
            name: [part for ranking in seeds if (part := ranking.of_kind(kind, repeated))]
            for name, seeds in rankings.items()
        }
        if parts[label] and len(parts[label][0].targets) >= FEWEST_USERS:
            kinds[kind] = verdict(parts)
    return replace(verdict(rankings), kinds=kinds if len(kinds) == len(KINDS) else {})


def _row(fitted: Recommender, ranking: Ranking, holdout: Holdout, ks: list[int]) -> dict[str, Any]:
    exclude_seen = fitted.exclude_seen
    row: dict[str, Any] = {"exclude_seen": exclude_seen}
    row |= ranking.metrics(ks, exclude_seen) | {"cold_users": holdout.cold_users}
    scored = np.flatnonzero(holdout.targets.histories.lengths)
    histories = fitted.histories_of(holdout.given).take(scored)
    lists = {"": fitted.top(histories, max(ks))}
    lists["new_"] = lists[""] if exclude_seen else fitted.top(histories, max(ks), exclude_seen=True)
    ranks, repeated = ranking.ranks[exclude_seen], ranking.repeated()
    row["repeat_share"] = float(repeated.mean())
    for k in ks:
        row |= {
            f"{name}_ci": _interval(name, values)
            for name, values in ranking.per_user(k, exclude_seen).items()
        }
        for prefix, (items, scores) in lists.items():
            listed = np.unique(items[:, :k][scores[:, :k] > -np.inf])
            row[f"{prefix}coverage@{k}"] = len(listed) / len(fitted.catalogue)
        for kind, chosen in (("repeat", repeated), ("new", ~repeated)):
            row[f"{kind}_recall@{k}"] = float((ranks[chosen] < min(k, MISS)).mean()) if chosen.any() else None
            part = ranking.of_kind(kind, repeated)
            values = None if part is None else part.per_user(k, False)[f"ndcg@{k}"]
            row[f"{kind}_ndcg@{k}"] = None if values is None else float(values.mean())
            row[f"{kind}_ndcg@{k}_ci"] = None if values is None else _interval("ndcg", values)
            row[f"{kind}_users"] = 0 if values is None else len(values)
    return row


def _interval(metric: str, values: Float[np.ndarray, " users"]) -> list[float]:
    mean = float(values.mean())
    margin = Z * float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 1.0
    return (
        wilson(mean, len(values))
        if metric.startswith("hit")
        else [max(0.0, mean - margin), min(1.0, mean + margin)]
    )
