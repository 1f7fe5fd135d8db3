"""A server's work in the background: taking new models, and writing snapshots."""

import logging
import threading
import time
from collections import Counter
from pathlib import Path

import nssr_jax as nj
from nssr_jax import storage
from nssr_jax.server.state import State
from nssr_jax.serving.candidates import BATCH
from nssr_jax.tables import printable

POLL_SECONDS = 0.5
SNAPSHOT_EVENTS, SNAPSHOT_SECONDS = 50_000, 600
REST = 4  # times as long as a snapshot took, before the next
RETRY_SECONDS = 30

logger = logging.getLogger(__name__)


class ModelSource:
    """A model's folder, and a table of `items` to add to it."""

    def __init__(self, folder: Path, items: Path | None = None, items_id: str | None = None) -> None:
        self.folder, self._items, self._items_id = folder, items, items_id
        self._loaded: object = None

    def has_changed(self) -> bool:
        return self._version() != self._loaded

    def load(self) -> "nj.Recommender":
        """Compiled for every shape of batch, so that no request waits for that."""
        self._loaded = self._version()
        model = nj.load(self.folder)
        if self._items is not None:
            model = model.with_items(nj.read_items(self._items, item=self._items_id, like=model.reading))
        longest = [model.item_ids[0]] * getattr(model.model, "max_len", 1)
        for count in (1, 2, BATCH):
            model.ranker.all_scores(model.catalogue.encode([longest] * count)[0])
        return model

    def _version(self) -> list[object]:
        versions: list[object] = []
        for path in filter(None, (storage.manifest_path(self.folder, "model"), self._items)):
            try:
                found = path.stat()
                versions.append((found.st_ino, found.st_size, found.st_ctime_ns))
            except OSError:
                versions.append(None)
        return versions


class Upkeep(threading.Thread):
    """One thread does both, so that the process is never copied in the midst of a load.

    `outcomes` counts each job's successes and failures.
    """

    def __init__(self, state: State, source: ModelSource) -> None:
        super().__init__(name="nssr-upkeep", daemon=True)
        self.outcomes = Counter({(job, ok): 0 for job in ("model", "snapshot") for ok in (True, False)})
        self._state, self._source, self._stopping = state, source, threading.Event()
        self._saved_at = self._rested_at = time.monotonic()

    def run(self) -> None:
        while not self._stopping.wait(POLL_SECONDS):
            if self._source.has_changed():
                self._take_model()
            now, behind = time.monotonic(), self._state.position - self._state.saved
            overdue = behind >= SNAPSHOT_EVENTS or (behind and now > self._saved_at + SNAPSHOT_SECONDS)
            if (overdue or self._state.stale) and now > self._rested_at:
                self.save()

    def finish(self) -> None:
        self._stopping.set()
        self.join()
        if self._state.stale or self._state.position > self._state.saved:
            self.save()

    def save(self) -> None:
        started = time.monotonic()
        try:
            self._state.save()
        except OSError as error:
            logger.error("no snapshot was written, but the journal has every event: %s", error)
            self._rested_at = time.monotonic() + RETRY_SECONDS
            self.outcomes["snapshot", False] += 1
        else:
            self._saved_at = time.monotonic()
            self._rested_at = self._saved_at + REST * (self._saved_at - started)
            self.outcomes["snapshot", True] += 1

    def _take_model(self) -> None:
        try:
            self._state.use(self._source.load())
        except Exception as error:  # whatever is wrong with it, the earlier one goes on
            logger.error("keeping the earlier model, since the new one failed: %s", printable(error))
            self.outcomes["model", False] += 1
        else:
            logger.info("now serving %s", self._state.live.model)
            self.outcomes["model", True] += 1
