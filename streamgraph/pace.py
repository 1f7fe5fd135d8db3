"""How close in time two events are, by the stream's own pace, so that the unit of time does not matter."""

import math
from collections.abc import Iterator, Sequence

APART = 0.05  # events that are less close than this have nothing to do with each other


class Pace:
    """Closeness is 1 / (1 + (elapsed / (session x the usual gap))^2), and 1 without times or a `session`.

    The usual gap is the geometric mean of the gaps above 0 between a user's successive events. An unknown
    time is NaN.
    """

    def __init__(self, session: float | None) -> None:
        self._session, self.gaps, self.log_sum = session, 0, 0.0

    def note(self, before: float, now: float) -> None:
        if now > before:
            self.gaps += 1
            self.log_sum += math.log(now - before)

    def closeness(self, moments: Sequence[float], now: float) -> Iterator[float]:
        """Of each of `moments` to `now`, the latest first, up to the first that is apart."""
        span = self._session * math.exp(self.log_sum / self.gaps) if self._session and self.gaps else math.inf
        for then in reversed(moments):
            elapsed = (now - then) / span
            if (closeness := 1 / (1 + elapsed * elapsed) if elapsed == elapsed else 1) < APART:
                return
            yield closeness
