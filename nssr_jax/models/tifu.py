"""TIFU-KNN, a baseline for baskets."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from nssr_jax.checks import require_number, require_sizes
from nssr_jax.data import fading
from nssr_jax.data.log import Log
from nssr_jax.data.sequences import Histories
from nssr_jax.models import sparse
from nssr_jax.models.base import Model, Space, Weights

MAX_DISTANCES = 2**24


@dataclass(frozen=True, kw_only=True)
class TIFUKNN(Model):
    """Hu et al. (2020): a user's faded item frequencies, mixed with the mean of the nearest users'.

    Args:
        neighbours: How many users, by Euclidean distance. A history's own user is not one.
        groups: Into how many runs a history's baskets are cut; the earliest are the shorter ones.
        basket_decay: A basket's weight against the next one's in its group.
        group_decay: A group's against the next one's.
        own_share: Of the user's own frequencies in the mix.
    """

    name = "tifu-knn"
    needs_histories = True
    neighbours: int = 300
    groups: int = 7
    basket_decay: float = 0.9
    group_decay: float = 0.7
    own_share: float = 0.7

    def __post_init__(self) -> None:
        require_sizes(self, "neighbours", "groups")
        for name in ("basket_decay", "group_decay", "own_share"):
            require_number(name, getattr(self, name), below=np.nextafter(1, 2))

    def search_space(self) -> Space:
        shares: Space = dict.fromkeys(("basket_decay", "group_decay", "own_share"), (0.0, 1.0))
        return super().search_space() | shares

    def learn(self, log: Log) -> Weights:
        vectors = self._frequencies(Histories.of_all_users(log.histories, log.times), log.n_items)
        arrays = {"by_user": sparse.packed(vectors), "by_item": sparse.packed(vectors.T.tocsr())}
        return {"users": arrays | {"squares": vectors.power(2).sum(1)}}

    def score(self, weights: Weights, histories: Histories) -> Float[np.ndarray, "histories items"]:
        squares = weights["users"]["squares"]
        by_item = sparse.unpacked(weights["users"]["by_item"], len(squares))
        by_user = sparse.unpacked(weights["users"]["by_user"], by_item.shape[0])
        own, count = self._frequencies(histories, by_item.shape[0]), min(self.neighbours, len(squares) - 1)
        scores, rows = self.own_share * own.toarray(), max(1, MAX_DISTANCES // len(squares))
        for first in range(0, len(histories) if count else 0, rows):
            distances = squares[None] - 2 * (own[first : first + rows] @ by_item).toarray()
            users = histories.users[first : first + rows]
            distances[users >= 0, users[users >= 0]] = np.inf
            nearest = np.argpartition(distances, count - 1, 1)[:, :count]
            shares = np.full(nearest.size, (1 - self.own_share) / count, np.float32)
            means = csr_array((shares, nearest.ravel(), np.arange(len(users) + 1) * count), distances.shape)
            scores[first : first + rows] += (means @ by_user).toarray()
        return scores

    def _frequencies(self, histories: Histories, n_items: int) -> csr_array:
        ages = fading.basket_ages(histories)
        baskets = ages[histories.starts[histories.owners()]] + 1
        groups = np.minimum(baskets, self.groups)
        size, longer = np.divmod(baskets, groups)
        in_longer = ages < longer * (size + 1)
        group, place = np.divmod(np.where(in_longer, ages, ages - longer), size + in_longer)
        weights = self.basket_decay**place * self.group_decay**group / ((size + in_longer) * groups)
        return sparse.by_item(histories, weights, n_items, summed=True)
