"""The coefficients under which the items that users took rank first among their candidates."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import minimize

from nssr_jax.models.blend import Coefficients

PULL, SETTLED_PULL = 1.0, 30.0  # toward the prior, against a log-likelihood of about one a user
LEAST_GAIN = 0.5  # in that log-likelihood, for a part to stay
HOPELESS = 0.004  # added to each chance, so that targets which no list would reach hardly count
SHORT_TRENDS = 2
CUTOFF = 10


class Candidates(NamedTuple):
    """The items that compete for the top of each user's list. `targets` counts those beyond them too."""

    features: Float[np.ndarray, "users candidates features"]
    offsets: Float[np.ndarray, "users candidates"]
    listable: Bool[np.ndarray, "users candidates"]
    taken: Bool[np.ndarray, "users candidates"]
    targets: Int[np.ndarray, " users"]

    def scores(self, coefficients: np.ndarray) -> Float[np.ndarray, "users candidates"]:
        flat = self.features.reshape(-1, len(coefficients)) @ coefficients.astype(np.float32)
        return flat.reshape(self.taken.shape) + self.offsets


def likeliest(
    candidates: Candidates, prior: Coefficients, settled: bool, alone: list[Coefficients]
) -> Coefficients:
    """The likeliest blend, less the parts that add nothing; or one of `alone`, if that clearly ranks better.

    The features are in the order of `prior`. A `settled` one came from an earlier validation, which one
    day's few users should not overrule.
    """
    part_of = np.repeat([*prior], [len(values) for values in prior.values()])
    taken = candidates.taken & candidates.listable
    if not (useful := taken.any(1)).any():
        return prior
    candidates = candidates._replace(
        taken=taken, offsets=np.where(candidates.listable, candidates.offsets, -1e9)
    )
    candidates, centre = Candidates(*(part[useful] for part in candidates)), np.concatenate([*prior.values()])
    search = _Search(candidates, centre, SETTLED_PULL if settled else PULL)
    free = search.varying
    best, cost = search.run(centre, free)
    # The trends are so alike that a short one can come out negative, and then punish an item for selling.
    short = (part_of == "trend") & (np.cumsum(part_of == "trend") <= SHORT_TRENDS)
    while (negative := short & (best < 0)).any():
        best, cost = search.run(best, free := free & ~negative)
    for name in reversed(prior):
        without = free & (name != part_of)
        if without.any() and (free != without).any():
            simpler, its_cost = search.run(best, without)
            moved = settled * SETTLED_PULL * np.square(centre[name == part_of]).sum()
            if its_cost + moved < cost + LEAST_GAIN and (simpler[short] >= 0).all():
                best, cost, free = simpler, its_cost, without
    gains = _ndcg(candidates, best)
    for other in alone:
        flat = np.concatenate([other.get(name, 0 * values) for name, values in prior.items()])
        lead = (its_gains := _ndcg(candidates, flat)) - gains
        if lead.mean() > (1 + settled) * lead.std() / np.sqrt(len(lead)):
            best, gains = flat, its_gains
    return {name: best[name == part_of].astype(np.float32) for name in prior}


class _Search:
    """For the coefficients under which a softmax over the candidates best explains those taken."""

    def __init__(self, candidates: Candidates, centre: np.ndarray, pull: float) -> None:
        self.candidates, self.centre, self.pull = candidates, centre, pull
        features, _, listable, taken, targets = candidates
        self.places = np.nonzero(taken)
        # Each target weighs about what it can add to its user's NDCG.
        shares = 1 / (_ideal(targets) * np.sqrt(np.maximum(targets / CUTOFF, 1)))[self.places[0]]
        self.shares = shares * len(taken) / shares.sum()
        self.varying = (features != features[:, :1]).any((0, 1))
        sample = (features[:200] - features[:200].mean(1, keepdims=True))[listable[:200]].astype(float)
        self.curvature = sample.T @ sample / len(sample) * len(taken) + 2 * pull * np.eye(len(centre))

    def run(self, start: np.ndarray, free: Bool[np.ndarray, " features"]) -> tuple[np.ndarray, float]:
        """The `free` coefficients, with 0 for the rest, and their cost."""
        if not free.any():
            return 0 * start, np.inf
        # In whitened coordinates: the trends are so alike that the search would crawl otherwise.
        root = np.linalg.cholesky(self.curvature[np.ix_(free, free)]).T
        unwhiten = np.eye(len(free))[:, free] @ np.linalg.inv(root)

        def cost(whitened: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self._cost(coefficients := unwhiten @ whitened)
            moved = (coefficients - self.centre) * free
            return value + self.pull * moved @ moved, (gradient + 2 * self.pull * moved) @ unwhiten

        options = {"maxiter": 60, "ftol": 1e-5}
        found = minimize(cost, root @ start[free], jac=True, method="L-BFGS-B", options=options)
        return unwhiten @ found.x, found.fun

    def _cost(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        scores = self.candidates.scores(coefficients)
        chances = np.exp(np.maximum(scores - scores.max(1, keepdims=True), -60))  # tinier floats are slow
        chances /= chances.sum(1, keepdims=True)
        of_taken = chances[self.places].astype(float)
        weights = self.shares * of_taken / (of_taken + HOPELESS)
        chances *= np.bincount(self.places[0], weights, len(chances)).astype(np.float32)[:, None]
        chances[self.places] -= weights
        gradient = chances.ravel() @ self.candidates.features.reshape(-1, len(coefficients))
        return -self.shares @ np.log(of_taken + HOPELESS), gradient


def _ndcg(candidates: Candidates, coefficients: np.ndarray) -> Float[np.ndarray, " users"]:
    listed = np.take_along_axis(
        candidates.taken, np.argsort(-candidates.scores(coefficients), 1)[:, :CUTOFF], 1
    )
    return listed @ (1 / np.log2(np.arange(listed.shape[1]) + 2)) / _ideal(candidates.targets)


def _ideal(targets: Int[np.ndarray, " users"]) -> Float[np.ndarray, " users"]:
    return np.cumsum(1 / np.log2(np.arange(CUTOFF) + 2))[np.minimum(targets, CUTOFF) - 1]
