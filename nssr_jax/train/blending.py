"""The parts of `auto`, and their coefficients fitted to what users took in the validation events."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from nssr_jax.data.holdout import Holdout
from nssr_jax.data.log import Log
from nssr_jax.data.sequences import Histories, Sequences
from nssr_jax.evaluation.metrics import scored_targets
from nssr_jax.models import blend, sparse
from nssr_jax.models.auto import Auto
from nssr_jax.models.base import Weights
from nssr_jax.ops import threads
from nssr_jax.serving.recommender import Recommender
from nssr_jax.train.coefficients import Candidates, likeliest

MOST_USERS, FEWEST_USERS, MOST_SCORES = 4000, 300, 2 * 10**8
CHUNK_SCORES = 2**20
CANDIDATES = 400
OF_EACH_PART, OWN_ITEMS = 20, 100  # among the candidates; the usual blend's best fill them up


class Proposals(NamedTuple):
    """Each user's candidates. `own_features` has a row for each that is `own`."""

    shared: Float[np.ndarray, "users candidates features"]
    own_features: Float[np.ndarray, "own features"]
    own: Bool[np.ndarray, "users candidates"]
    listable: Bool[np.ndarray, "users candidates"]
    taken: Bool[np.ndarray, "users candidates"]
    targets: Int[np.ndarray, " users"]
    new_targets: Int[np.ndarray, " users"]


def blended(
    fitted: Recommender,
    log: Log,
    valid: Holdout | None,
    start: Recommender | None,
    earlier: Recommender | None,
) -> Recommender:
    """A trained transformer with the other parts.

    The coefficients are those of `start`, if any, as far as `valid` does not move them. `earlier` is the
    model that is being extended.
    """
    coefficients = usual = blend.usual_coefficients(log)
    if start is not None:  # it may have had fewer event types
        before = start.weights["blend"]["coefficients"]
        coefficients = {name: np.append(before[name], usual[name][len(before[name]) :]) for name in usual}
    weights = blend.learn(log, fitted.catalogue.tf_idf, blend.kept(coefficients if valid is None else usual))
    if earlier is not None and earlier.users is None:
        weights = _with_earlier(weights, log, earlier)
    if valid is not None:
        coefficients = _fit(_proposals(fitted, weights, valid), coefficients, settled=start is not None)
    coefficients["words"] = coefficients["words"] * ("words" in weights)
    dropped = blend.LINKED.keys() - {"item-knn", *blend.kept(coefficients)}
    weights = {name: weights[name] for name in weights.keys() - dropped} | {"coefficients": coefficients}
    return replace(fitted, weights=fitted.weights | {"blend": weights})


def _with_earlier(weights: Weights, log: Log, earlier: Recommender) -> Weights:
    """A model without histories has no events to count again, so its counts and links are carried over."""
    before, rows = earlier.weights["blend"], earlier.catalogue.index_of(log.item_ids)
    events, latest = earlier.catalogue.counts.sum(), earlier.catalogue.latest
    later = len(log) if log.times is None or latest is None else int(np.count_nonzero(log.times > latest))
    if len(log) - later >= events:  # the log has them all
        return weights
    known, share = rows >= 0, events / (events + later)
    counts = np.where(known[None], before["counts"][:, rows], 0) * blend.fadings(events, later)
    if later:
        new = log if later == len(log) else log.where(np.asarray(log.times) > latest)
        counts += blend.counts(new, events)
    carried = {
        "counts": counts,
        "ages": weights["ages"] * (1 - share) + known * before["ages"][rows] * share,
        "repeat_rates": np.where(known, before["repeat_rates"][rows], weights["repeat_rates"]),
    }
    weights = weights | {name: values.astype(np.float32) for name, values in carried.items()}
    for name in weights.keys() & before.keys() & blend.LINKED.keys():
        both = (
            sparse.unpacked(weights[name], log.n_items),
            sparse.unpacked(before[name], len(earlier.catalogue)),
        )
        weights[name] = sparse.packed(blend.LINKED[name].merged(*both, rows, share))
    return weights


def _fit(proposals: Proposals, prior: blend.Coefficients, settled: bool) -> blend.Coefficients:
    """The shared parts on first-time items alone, or repeats would drown those; then the own items' parts."""
    shared, own_features, own, listable, taken, targets, new_targets = proposals
    usual = {name: np.array(values) for name, values in blend.SHARED.items()}
    ties = 1e-4 * (trends := np.eye(len(usual["trend"])))[-1]  # they go to the more popular item
    alone = [{name: usual[name], "trend": ties} for name in ("transformer", *blend.SUMS)]
    alone += [{"trend": trend + ties} for trend in trends]
    new = Candidates(shared, np.zeros(own.shape, np.float32), listable & ~own, taken, new_targets)
    found = likeliest(new, {name: prior[name] for name in usual}, settled, alone)
    rest = {name: prior[name] for name in ("repeats", "types")}
    if not (own & listable).any():
        return found | {name: 0 * values for name, values in rest.items()}
    offsets = new.scores(np.concatenate([*found.values()]))
    features = np.zeros((*own.shape, own_features.shape[1]), np.float32)
    features[own] = own_features
    features[own, len(blend.REPEATS) - 1] = offsets[own]
    return found | likeliest(Candidates(features, offsets, listable, taken, targets), rest, settled, [])


def _proposals(fitted: Recommender, weights: Weights, valid: Holdout) -> Proposals:
    assert isinstance(fitted.model, Auto)
    n_items, (users, targets) = len(fitted.catalogue), scored_targets(valid)
    targets = Sequences(fitted.catalogue.index_of(valid.targets.item_ids)[targets.values], targets.lengths)
    count = np.clip(MOST_SCORES // n_items, FEWEST_USERS, MOST_USERS)
    chosen = np.random.default_rng(0).permutation(len(users))[:count]
    histories, targets = fitted.histories_of(valid.given).take(users[chosen]), targets.take(chosen)
    features, size = blend.Features(weights), max(1, CHUNK_SCORES // n_items)
    transformer = fitted.model.transformer(fitted.weights, n_items)
    queries, table = map(np.asarray, replace(fitted.ranker, scorer=transformer).scores(histories, False)[:2])

    def of_chunk(first: int) -> Proposals:
        part = np.arange(first, min(first + size, len(chosen)))
        given = queries[part] @ table.T, histories.take(part), targets.take(part)
        return _propose(features, *given, weights["counts"][-1] > 0, fitted.exclude_seen)

    return Proposals(
        *map(np.concatenate, zip(*threads.each(of_chunk, range(0, len(chosen), size)), strict=True))
    )


def _propose(
    features: blend.Features,
    logits: blend.Dense,
    histories: Histories,
    targets: Sequences,
    known: Bool[np.ndarray, " items"],
    exclude_seen: bool,
) -> Proposals:
    users = np.arange(len(logits))[:, None]
    parts = {name: [np.zeros(logits.shape, np.float32) for _ in sums] for name, sums in blend.SUMS.items()}
    for name, number, linked, values in features.linked(blend.SUMS, histories):
        parts[name][number].reshape(-1)[linked] = values
    parts["transformer"] = [logits]
    parts |= {name: [*values[:, None]] for name, values in features.of_items.items()}
    priority: Any = sum(
        c * x for name, usual in blend.SHARED.items() for c, x in zip(usual, parts[name], strict=True)
    )
    rows, items, own_features = features.own(histories)
    for part in (logits, *(parts[name][0] for name in features.links), *parts["trend"][:2]):
        new = np.broadcast_to(part, logits.shape).copy()
        new[rows, items] = -np.inf
        priority[users, _highest(new, OF_EACH_PART)] += 1000
    # A user's likeliest own items come before all; the others come last.
    seen = histories.of_types(features.targeted)
    barred = seen.has(rows, items) & exclude_seen
    order = np.lexsort((own_features["repeats"] @ blend.REPEATS, ~barred, rows))
    first = (Sequences(order, np.bincount(rows, minlength=len(logits))).ages() < OWN_ITEMS) & ~barred[order]
    priority[rows[order], items[order]] = np.where(first, np.inf, -np.inf)

    chosen, places = _highest(priority, CANDIDATES), np.full(logits.shape, -1, np.int32)
    places[rows, items] = np.arange(len(rows))
    own = (places := places[users, chosen]) >= 0
    columns = [np.broadcast_to(x, logits.shape)[users, chosen] for name in blend.SHARED for x in parts[name]]
    return Proposals(
        np.stack(columns, -1, dtype=np.float32),
        np.hstack([*own_features.values()], dtype=np.float32)[places[own]],
        own,
        ~np.append(barred, False)[places] & (histories.lengths > 0)[:, None] & known[chosen],
        targets.where(targets.values >= 0).has(users, chosen),
        targets.lengths,
        targets.where(~histories.has(targets.owners(), targets.values)).lengths,
    )


def _highest(scores: blend.Dense, count: int) -> Int[np.ndarray, "users count"]:
    return np.argpartition(-scores, min(count, scores.shape[1]) - 1, 1)[:, :count]
