import jax
import numpy as np

import nssr_jax as nj
from nssr_jax.models.objectives import Popularity
from nssr_jax.train.step import Data, Step
from nssr_jax.train.trainer import Spans, State

# One small shape, so that the tests share compilations.
SMALL = {"dim": 16, "max_len": 12, "learning_rate": 0.01}
LEARNED = (
    nj.NSSR(**SMALL, negative_weight=0.1),
    nj.SASRec(**SMALL, negatives=3),
    *(kind(**SMALL) for kind in (nj.BPRMF, nj.FPMC, nj.GRU4Rec, nj.Caser, nj.Best)),
)
TRANSFORMERS = tuple(kind(**SMALL, blocks=1) for kind in (nj.HSTU, nj.BSARec, nj.BERT4Rec))


def make_log(histories, times=None, catalogue=()):
    """A log from {user: items}, and optionally {user: seconds}."""
    users = sorted(histories)
    items = sorted({item for history in histories.values() for item in history} | set(catalogue))
    pairs = [(users.index(user), items.index(item)) for user in histories for item in histories[user]]
    stamps = None if times is None else np.array([t * 10**9 for user in histories for t in times[user]])
    return nj.Log.from_indices(np.array(users, object), np.array(items, object), *np.array(pairs).T, stamps)


def as_dict(log):
    histories = {user: log.item_ids[log.histories[index]].tolist() for index, user in enumerate(log.user_ids)}
    return {user: items for user, items in histories.items() if items}


def ring_log(users=120, items=30, seed=0):
    """Everyone walks along a ring of items, so the next item is always the last plus one."""
    rng = np.random.default_rng(seed)
    walks = zip(rng.integers(items, size=users), rng.integers(5, 16, size=users), strict=True)
    return make_log(
        {
            f"u{user}": [str((first + step) % items) for step in range(n)]
            for user, (first, n) in enumerate(walks)
        }
    )


def random_weights(model, n_items=20):
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: model.initial_weights(n_items, 3, 0))
    return jax.tree.map(lambda leaf: jax.numpy.asarray(rng.normal(0, 0.5, leaf.shape)), shapes)


def epoch_arguments(model, n_items, shape, place=lambda state: state):
    """For `whole_epoch`, with rows dealt into [steps, microbatches, rows]."""
    step, tokens = Step.of(model, n_items), np.ones((9, model.max_len), np.int32)
    weights = random_weights(model, n_items)
    state = place(State(weights, step.optimizer().init(weights), weights))
    data = Data(nj.Batch(*[tokens] * 4), tokens, Popularity.of(np.ones(n_items)))
    return step, state, data, np.zeros(shape, np.int32), np.zeros(shape[:2], np.uint32), Spans.of(shape[0], 0)


def last_queries(model, weights, histories):
    return model.scorer(weights, len(weights["items"]))(histories, False).queries


def same_weights(first, second):
    return jax.tree.all(
        jax.tree.map(np.array_equal, *(jax.tree.leaves(each.weights) for each in (first, second)))
    )


def ring_csv(users=120):
    """`ring_log` as a file, a day an event."""
    histories = as_dict(ring_log(users)).items()
    rows = (
        f"{user},{item},2024-01-{day:02}\n" for user, items in histories for day, item in enumerate(items, 1)
    )
    return "user,item,time\n" + "".join(rows)
