"""Models fitted as they would have been before some held-out events, and compared on those."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from nssr_jax.data.holdout import Holdout
from nssr_jax.data.log import Log
from nssr_jax.data.seen import excludes_seen
from nssr_jax.data.splits import Protocol, held_out_for_test, session_split, temporal_split
from nssr_jax.evaluation.comparison import Comparison, baselines_for, compare
from nssr_jax.models.base import Model
from nssr_jax.models.sequential import LearnedModel
from nssr_jax.train.final import fit_final
from nssr_jax.train.loop import fit


def past_and_test(log: Log, hold_out: Protocol | None, split_at: str | None) -> tuple[Log, Holdout]:
    by_date = session_split if hold_out == "session" else temporal_split
    holdout = by_date(log, split_at).test if split_at else held_out_for_test(log, hold_out)
    if not holdout.users:
        raise ValueError("no user can be scored: that takes events on both sides of that date")
    # Models see no later event, and no item that only came later.
    return holdout.history.compact(), holdout


def trial(
    log: Log,
    kinds: Mapping[type[Model], dict[str, Any]],
    tuned: list[Model],
    hold_out: Protocol | None,
    split_at: str | None,
    ks: list[int],
    exclude_seen: bool | None,
    epochs: int | None,
    seeds: range,
) -> tuple[Holdout, Comparison]:
    """`kinds` has the settings given for each untuned model. Validation holds out as the test does."""
    past, holdout = past_and_test(log, hold_out, split_at)
    exclude_seen = excludes_seen(exclude_seen, past)
    baselines = baselines_for(past)
    fitted = [[fit(baseline, past, exclude_seen=exclude_seen)] for baseline in baselines]
    suited = [kind.suited_to(past, exclude_seen=exclude_seen, **settings) for kind, settings in kinds.items()]
    train = partial(fit_final, log=past, hold_out=hold_out, epochs=epochs, exclude_seen=exclude_seen)
    for model in dict.fromkeys(each for each in (*suited, *tuned) if each not in baselines):
        logging.getLogger("nssr_jax").info("%s", model)
        used = seeds if isinstance(model, LearnedModel) else seeds[:1]  # the others draw nothing
        fitted.append([train(model, seed=seed).recommender for seed in used])
    return holdout, compare(fitted, holdout, ks)
