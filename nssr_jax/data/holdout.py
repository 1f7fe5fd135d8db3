"""Events that are held out, and what comes before them."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool

from nssr_jax.data.log import Log
from nssr_jax.data.sequences import Sequences, ranges

PREFIX_EVENTS = 200  # the latest; whole prefixes would grow with the square of a session


@dataclass(frozen=True)
class Holdout:
    """Events to score a recommender on.

    Args:
        history: All that users did before, which a model may learn.
        targets: What they did next.
        cold_users: How many had later events but no history, and are not scored.
        description: What was held out, in words.
        prefixes: For sessions, the events before each target, as a user of their own: "s7#3" has the first
            three of the session s7.
    """

    history: Log
    targets: Log
    cold_users: int = 0
    description: str = "given events"
    prefixes: Log | None = None

    @classmethod
    def of_sessions(cls, log: Log, later: Bool[np.ndarray, " events"], description: str) -> "Holdout":
        """Each of the `later` events is a target, unless it is its session's first."""
        owners = log.histories.owners()
        places = np.arange(len(log)) - log.histories.starts[owners]
        chosen = np.flatnonzero(later & log.is_target() & (places > 0))
        sessions = zip(log.user_ids[owners[chosen]], places[chosen], strict=True)
        ids = np.array([f"{session}#{place}" for session, place in sessions], object)

        def runs(firsts: np.ndarray, lengths: np.ndarray) -> Log:
            events = ranges(firsts, lengths)
            return replace(log.at(events, Sequences(log.histories.values[events], lengths)), user_ids=ids)

        lengths = np.minimum(places[chosen], PREFIX_EVENTS)
        targets, prefixes = runs(chosen, np.ones_like(chosen)), runs(chosen - lengths, lengths)
        return cls(replace(log.where(~later), in_order=True), targets, 0, description, prefixes)

    @property
    def given(self) -> Log:
        """The histories that lists are made for: the `prefixes` of sessions, or else `history`."""
        return self.history if self.prefixes is None else self.prefixes

    @property
    def users(self) -> int:
        """How many are scored."""
        return int(np.count_nonzero(self.targets.histories.lengths))

    def first_time(self) -> "Holdout":
        """With only the targets that their user had not had before."""
        rows = {item: row for row, item in enumerate(self.given.item_ids)}
        items = np.array([rows.get(item, len(rows)) for item in self.targets.item_ids])
        had = self.given.targeted().histories.has(
            self.targets.histories.owners(), items[self.targets.histories.values]
        )
        return replace(self, targets=self.targets.where(~had))

    def __str__(self) -> str:
        types = self.targets.event_types
        what = self.description + (f" ({' or '.join(types.targets)})" if types and types.targets else "")
        if self.prefixes is not None:
            return f"{what}, each from the events before it in its session: {self.users:,} in all"
        cold = f"; {self.cold_users:,} cold users without a history are not scored" * bool(self.cold_users)
        return f"{what}, for {self.users:,} of {self.history.n_users:,} users{cold}"
