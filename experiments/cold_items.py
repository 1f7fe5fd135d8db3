"""Items that a model has never met, offered by their words."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer

import nssr_jax as nj
from experiments import datasets, runs, trials
from experiments.command import Request
from experiments.results import Result, Row

LOGS = "beauty-5core+items,toys-5core+items"
COLD_SHARE = 0.05
HALF_LIVES = (0.5, 1, 2, 4, 8, np.inf)  # in the history's events
K = 10


def cold_items(request: Request) -> Result:
    """New items among themselves, and in lists with the others."""
    request.choose(["auto"])
    rows = []
    for dataset in map(datasets.load, datasets.names(request.dataset)):
        if (log := dataset.log).items is None:
            raise ValueError(f"{dataset.name} has no table of items: try {LOGS}")
        cold = np.random.default_rng(0).random(log.n_items) < COLD_SHARE
        test = nj.leave_one_out(log).test
        test = replace(test, history=test.history.where(~cold[test.history.histories.values]))
        model, new = nj.Auto.suited_to(test.history.compact()), log.items.of(log.item_ids[cold])
        finished = [
            runs.cached(
                request,
                runs.key(dataset, model, seed=seed, cold=COLD_SHARE),
                partial(_run, model, test, new, seed),
            )
            for seed in range(request.seeds)
        ]
        row: Row = {"log": dataset.name, "tf-idf": _by_tf_idf(log.items.of(log.item_ids), test, cold)}
        row |= trials.summary(finished, ("targets", "auto", "mixed_hit", "share_of_lists", "others'_ndcg"))
        rows.append(row | {"ratio": row["auto"] / row["tf-idf"]})
    columns = {
        "log": "",
        "targets": ",.0f",
        "auto": ".3f",
        "tf-idf": ".3f",
        "ratio": ".2f",
        "mixed_hit": ".3f",
    }
    caption = (
        f"A random {COLD_SHARE:.0%} of the items are taken out of every history before fitting, then added "
        "by `with_items`. The targets are the users' last events with one of them."
    )
    note = (
        f"`auto` and `tf-idf` are hit@{K} among the new items alone. `tf-idf` is scikit-learn's on all the "
        "table's text, by cosine with the history, with the fading that scores best on these very targets. "
        "The rest is for lists of all items: the new targets' hit rate, the new items' share of the places, "
        f"and the change in NDCG@{K} for the other targets. {trials.method(rows)}"
    )
    return Result(caption, columns | {"share_of_lists": ".1%", "others'_ndcg": "+.1%"}, rows, [note])


def _run(model: nj.Model, test: nj.Holdout, new: nj.Items, seed: int) -> dict[str, Any]:
    before = nj.fit_final(model, test.history.compact(), hold_out="event", seed=seed).recommender
    fitted, log = before.with_items(new), test.targets
    is_new = (new.rows_of(log.item_ids) >= 0)[log.histories.values]
    cold, warm = (replace(test, targets=log.where(chosen)) for chosen in (is_new, ~is_new))
    users = np.flatnonzero(log.histories.lengths)
    histories = [log.item_ids[test.history.histories[user]] for user in users.tolist()]
    among, mixed = (
        dict(
            zip(
                log.user_ids[users],
                (each.items for each in fitted.recommend_batch(histories, K, allow=allow)),
                strict=True,
            )
        )
        for allow in (new.ids, None)
    )
    return {
        "targets": cold.users,
        "auto": nj.evaluate_lists(among, cold, [K])[f"hit@{K}"],
        "mixed_hit": nj.evaluate_lists(mixed, cold, [K])[f"hit@{K}"],
        "share_of_lists": float(np.mean(new.rows_of(np.concatenate([*mixed.values()])) >= 0)),
        "others'_ndcg": nj.evaluate(fitted, warm, [K])[f"ndcg@{K}"]
        / nj.evaluate(before, warm, [K])[f"ndcg@{K}"]
        - 1,
    }


def _by_tf_idf(items: nj.Items, test: nj.Holdout, cold: np.ndarray) -> float:
    texts = [" ".join(map(str, row)) for row in zip(*items.columns.values(), strict=True)]
    words, targets = TfidfVectorizer().fit_transform(texts), test.targets.histories
    histories = test.history.histories.take(targets.owners()[cold[targets.values]])
    taken, rates = targets.values[cold[targets.values]], []
    for half_life in HALF_LIVES:
        places = histories.owners(), histories.values
        faded = csr_array((np.exp2(-histories.ages() / half_life), places), (len(histories), len(items)))
        best = np.argsort(-(faded @ words @ words[cold].T).toarray(), 1)[:, :K]
        rates.append(float((np.flatnonzero(cold)[best] == taken[:, None]).any(1).mean()))
    return max(rates)
