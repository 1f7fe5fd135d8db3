"""Metrics from the ranks of held-out targets among all items."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int

from nssr_jax.data.holdout import Holdout
from nssr_jax.data.log import as_id
from nssr_jax.data.seen import excludes_seen
from nssr_jax.data.sequences import Sequences
from nssr_jax.evaluation.ranks import Ranks
from nssr_jax.ops import sharding
from nssr_jax.ops.scores import MISS
from nssr_jax.serving.catalogue import as_ids
from nssr_jax.serving.recommender import Recommender
from streamgraph import require_count


@dataclass(frozen=True)
class Ranking:
    """One scoring pass, from which every metric follows, with seen items excluded or kept.

    `targets` holds each scored user's distinct targets, -1 where the model does not know the item.
    """

    targets: Sequences
    ranks: Ranks

    def per_user(self, k: int, exclude_seen: bool) -> dict[str, Float[np.ndarray, " users"]]:
        """Each user's metrics. Recall and precision are there once some user has several targets."""
        require_count("a cut-off", k)
        ranks = self.ranks.seen_excluded if exclude_seen else self.ranks.seen_kept
        starts, counts = self.targets.starts, self.targets.lengths
        listed = ranks < min(k, MISS)
        hits = np.add.reduceat(listed.astype(float), starts)
        ideal = np.cumsum(1 / np.log2(np.arange(counts.max()) + 2))[np.minimum(counts, min(k, MISS)) - 1]
        values = {
            "hit": np.minimum(hits, 1),
            "ndcg": np.add.reduceat(listed / np.log2(ranks + 2.0), starts) / ideal,
            "mrr": np.maximum.reduceat(listed / (ranks + 1.0), starts),
        }
        if counts.max() > 1:
            values |= {"recall": hits / counts, "precision": hits / k}
        return {f"{name}@{k}": value for name, value in values.items()}

    def of_kind(self, kind: str, repeated: Bool[np.ndarray, " targets"]) -> "Ranking | None":
        """The "new" targets among new items, or the "repeat" ones among the user's own, if there are any."""
        chosen = repeated == (kind == "repeat")
        ranks = (self.ranks.among_seen if kind == "repeat" else self.ranks.seen_excluded)[chosen]
        targets = self.targets.where(chosen)
        return (
            Ranking(Sequences(targets.values, targets.lengths[targets.lengths > 0]), Ranks(*[ranks] * 3))
            if chosen.any()
            else None
        )

    def repeated(self) -> Bool[np.ndarray, " targets"]:
        """Which targets the user already had."""
        return (self.ranks.seen_excluded == MISS) & (self.targets.values >= 0)

    def metrics(self, ks: Iterable[int], exclude_seen: bool) -> dict[str, float]:
        """Means over users, and the shares of targets that were misses because excluded or unknown."""
        means = {
            name: float(values.mean()) for k in ks for name, values in self.per_user(k, exclude_seen).items()
        }
        unknown, excluded = self.targets.values < 0, self.repeated() & exclude_seen
        shares = {"excluded_share": float(excluded.mean()), "unknown_share": float(unknown.mean())}
        return means | shares | {"users": len(self.targets)}


def rank(recommender: Recommender, holdout: Holdout, *, mesh: Mesh | None = None) -> Ranking:
    """Rank all items for every user who has a target.

    Args:
        recommender: From `fit` or `load`.
        holdout: Such as `split.test`.
        mesh: Devices to spread the work over.
    """
    users, distinct = scored_targets(holdout)
    rows = recommender.catalogue.index_of(holdout.targets.item_ids)
    targets, histories = (
        Sequences(rows[distinct.values], distinct.lengths),
        recommender.histories_of(holdout.given),
    )
    with sharding.using(mesh):
        ranker = recommender.ranker if mesh is None else replace(recommender).ranker  # a new one, on the mesh
        return Ranking(targets, ranker.target_ranks(histories.take(users), targets))


def evaluate(
    recommender: Recommender,
    holdout: Holdout,
    ks: Iterable[int] = (10,),
    exclude_seen: bool | None = None,
    *,
    mesh: Mesh | None = None,
) -> dict[str, float]:
    """Hit, NDCG and MRR at each cut-off, as "hit@10" and so on. A tied score counts against the target.

    Args:
        recommender: From `fit` or `load`.
        holdout: Such as `split.test`.
        ks: The cut-offs.
        exclude_seen: Whether lists leave out the history's items; by default as fitted.
        mesh: Devices to spread the work over.
    """
    return rank(recommender, holdout, mesh=mesh).metrics(ks, excludes_seen(exclude_seen, recommender))


def evaluate_lists(
    lists: Mapping[Any, Iterable[Any]], holdout: Holdout, ks: Iterable[int] = (10,)
) -> dict[str, float]:
    """The metrics of `evaluate` for lists made elsewhere, which are scored as they are.

    Args:
        lists: Item ids, best first, by user id. A scored user without one misses, and counts in
            `missing_share`.
        holdout: Such as `split.test`. The lists must come from its `given` events alone.
        ks: The cut-offs.
    """
    if not isinstance(lists, Mapping):
        raise TypeError(
            f"expected lists of items by user, such as {{'u1': ['a']}}, not a {type(lists).__name__}"
        )
    (users, targets), by_user = scored_targets(holdout), {as_id(user): items for user, items in lists.items()}
    names, ranks = holdout.targets.user_ids[users], []
    if (missing := sum(name not in by_user for name in names)) == len(names):
        raise ValueError(f"there is no list for any of the scored users, such as {names[0]!r}")
    for row, name in enumerate(names):
        places = {item: place for place, item in [*enumerate(as_ids(by_user.get(name, ())))][::-1]}
        ranks += [places.get(item, MISS) for item in holdout.targets.item_ids[targets[row]]]
    found = Ranking(targets, Ranks(*[np.array(ranks)] * 3)).metrics(ks, exclude_seen=False)
    del found["excluded_share"], found["unknown_share"]
    return found | {"missing_share": missing / len(names)}


def scored_targets(holdout: Holdout) -> tuple[Int[np.ndarray, " users"], Sequences]:
    """The scored users, and the distinct targets of each."""
    if not isinstance(holdout, Holdout):
        raise TypeError(f"expected a holdout such as split.test, not a {type(holdout).__name__}")
    if not len(users := np.flatnonzero(holdout.targets.histories.lengths)):
        raise ValueError("no user has a history long enough to hold events out of")
    return users, holdout.targets.histories.where(~holdout.targets.repeats()).take(users)
