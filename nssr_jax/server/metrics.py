"""Prometheus metrics. Labels come from fixed sets, never from a request's own text."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nssr_jax.server.state import State
from nssr_jax.server.upkeep import Upkeep

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Timed:
    """ASGI middleware that times requests, by the route's pattern and the status."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._seconds = Histogram(
            "nssr_request_seconds", "Time to answer.", ["route", "status"], registry=registry, buckets=BUCKETS
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._seconds.labels(route, status).observe(time.perf_counter() - started)


class Facts(Collector):
    def __init__(self, state: State, upkeep: Upkeep) -> None:
        self._state, self._upkeep = state, upkeep

    def collect(self) -> Iterator[Metric]:
        state, live = self._state, self._state.live
        for name, meaning, value in [
            ("journal_position", "Of the last event that has been learned.", state.position),
            ("snapshot_position", "Of the last event in the snapshot.", state.saved),
            ("late_events", "Events that were earlier than their user's latest.", live.late_events),
            ("users", "Users with a history.", len(live.graph.users)),
            ("items", "Items of the model or the graph.", len(live.graph.items)),
            ("edges", "The graph's edges.", live.graph.edges),
            ("unavailable_items", "Items that are never listed.", len(live.unavailable)),
            (
                "model_last_event_seconds",
                "When the model's log ends.",
                (live.model.catalogue.latest or 0) / 1e9,
            ),
        ]:
            yield GaugeMetricFamily(f"nssr_{name}", meaning, value)
        weights = GaugeMetricFamily("nssr_weight", "Of each term in the blend.", labels=["term"])
        for term, weight in live.weights.items():
            weights.add_metric([term], weight)
        jobs = CounterMetricFamily("nssr_jobs", "New models taken, and snapshots.", labels=["job", "outcome"])
        for (job, succeeded), count in self._upkeep.outcomes.items():
            jobs.add_metric([job, "ok" if succeeded else "failed"], count)
        yield from (weights, jobs)


def registry_of(state: State, upkeep: Upkeep) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(Facts(state, upkeep))
    ProcessCollector(registry=registry)
    return registry
