"""Concurrent requests, gathered into few commits and few passes of the model."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from nssr_jax.server.journal import Event
from nssr_jax.server.state import State
from nssr_jax.serving.candidates import BATCH
from nssr_jax.serving.query import Query
from nssr_jax.serving.recommender import Recommendation
from nssr_jax.serving.typed import is_target

GROUP = 64  # requests a commit
LEARNED_AT_ONCE = 200  # events, between which lists get a turn


class Batcher[Task, Result]:
    """Hands `work` up to `most` of the tasks that came while it was busy. It never waits for more."""

    def __init__(
        self, work: Callable[[list[Task]], Awaitable[Sequence[Result | Exception]]], most: int
    ) -> None:
        self._work, self._most = work, most
        self._waiting: list[tuple[Task, asyncio.Future[Result]]] = []
        self._worker: asyncio.Task[None] | None = None

    def submit(self, task: Task) -> Awaitable[Result]:
        self._waiting.append((task, future := asyncio.get_running_loop().create_future()))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            await asyncio.sleep(0)  # answers go out, and requests that have arrived join in
            batch, self._waiting = self._waiting[: self._most], self._waiting[self._most :]
            try:
                results = await self._work([task for task, _ in batch])
            except Exception as error:
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if not future.cancelled():
                    future.set_exception(result) if isinstance(result, Exception) else future.set_result(
                        result
                    )


class Service:
    """Lists are made on the event loop, since a second busy thread would only contend for the interpreter.

    Writes wait for the disk in a thread, and are learned before they are acknowledged.
    """

    def __init__(self, state: State) -> None:
        self.state, self.live = state, state.live
        self.answer = Batcher(self._answer, BATCH).submit
        self._record = Batcher(self._commit, GROUP).submit
        self._writer, self._writing = ThreadPoolExecutor(1, "nssr-journal"), asyncio.Lock()
        self._clock = 0

    def now(self) -> int:
        """In whole microseconds, and always later than the last time, so that no event is late."""
        self._clock = max(self._clock + 1000, time.time_ns() // 1000 * 1000)
        return self._clock

    async def record(self, events: list[Event]) -> int:
        """Returns how many were new."""
        for type in {event.type for event in events}:
            is_target(self.live.model, type)  # refuses an unknown one
        return await self._record(events)

    async def delete(self, user: str) -> int:
        async with self._writing:
            count = await self._write(self.state.journal.delete, user)
            self.state.forget(user)
        return count

    async def set_unavailable(self, items: list[str]) -> None:
        async with self._writing:
            await self._write(self.state.journal.set_unavailable, items)
            self.live.unavailable = items

    def _write[Result](self, change: Callable[[Any], Result], argument: Any) -> Awaitable[Result]:
        return asyncio.get_running_loop().run_in_executor(self._writer, change, argument)

    async def _commit(self, groups: list[list[Event]]) -> list[int]:
        async with self._writing:
            counts = await self._write(self.state.journal.append, groups)
            while self.state.learn(LEARNED_AT_ONCE):
                await asyncio.sleep(0)
        return counts

    async def _answer(self, queries: list[Query]) -> list[Recommendation | Exception]:
        try:
            return [*self.live.answer_batch(queries)]
        except Exception as error:  # one bad query must not fail the others
            return [error] if len(queries) == 1 else [(await self._answer([query]))[0] for query in queries]
