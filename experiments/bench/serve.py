"""`nssr serve` under load, beside a plain wrapper; then killed, and flooded with events."""

import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle, takewhile
from pathlib import Path

import numpy as np

import nssr_jax as nj
import streamgraph as sg
from experiments import datasets, runs
from experiments.bench.serve_load import CLIENTS, SERVE, Post, Reply, Server, killed_under_load, load, running
from experiments.command import Request
from experiments.results import Result, Row

GENERATED = "generated"
DATASETS = f"online-retail,{GENERATED}"
HELD_OUT = 0.1
WARM_SECONDS, TURN_SECONDS, TURNS = 1, 4, 3
LISTS_AN_EVENT = 4
KILLS = 20
FLOOD, FLOOD_BATCH, CAPS = 1_000_000, 1000, {"users": 10_000, "edges": 200_000}
SNAPSHOT = "nssr-graph.snapshot"


def serve(request: Request) -> Result:
    """The server's lists a second beside a plain wrapper's; kills; memory."""
    parts = request.choose(["speed", "kills", "memory"])
    rows = [
        row for name in datasets.names(request.dataset) if "speed" in parts for row in _speeds(request, name)
    ]
    method = (
        f"A second process keeps {CLIENTS} requests under way on loopback, with one event for every "
        f"{LISTS_AN_EVENT} lists of 10. The events are a log's last {HELD_OUT:.0%}, in order, and each list "
        "is for the user of a random basket among them. The model is `auto` with all its parts, fitted for "
        "one epoch on the rest. The generated log is synthetic. The plain server is FastAPI with a lock "
        f"round the same calls, and writes nothing to disk. Each has {TURNS} turns of {TURN_SECONDS} s."
    )
    notes = [method] if rows else []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        nj.fit(nj.Pop(), nj.demo_log(), progress=False).save(model := Path(scratch, "model"))
        checks = {"kills": _kills, "memory": _memory}
        notes += pool.map(
            lambda name: checks[name](model, Path(scratch, name)), sorted(checks.keys() & parts)
        )
    columns = {"log": "", "items": ",", "server": "", "lists/s": ",.0f", "times_plain": ".1f"}
    columns |= dict.fromkeys(["median_ms", "p99_ms", "events_p99_ms"], ".1f") | {"cpu_ms/list": ".2f"}
    return Result("Lists and events over HTTP.", columns | {"failed": ""}, rows, notes)


def _speeds(request: Request, name: str) -> list[Row]:
    log = nj.demo_log(80_000, 205_000, 21) if name == GENERATED else datasets.whole(name).log
    if log.times is None:
        raise ValueError("the log has no times, so there is no telling which events are its last")
    early = log.times < np.quantile(log.times, 1 - HELD_OUT)
    past, later = log.where(early).compact(), list(log.where(~early).events())
    model = runs.fitted(request, past, "serve", lambda: nj.fit(nj.Auto.suited_to(past), past, epochs=1))
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(*SERVE, model, "--state", Path(scratch, "state")) as ours,
    ):
        graph = shutil.copy(Path(scratch, "state", SNAPSHOT), scratch)
        with running("-m", "experiments.peers.plain_server", model, graph) as plain:
            loads = {"nssr serve": _Load(ours, later), "plain": _Load(plain, later)}
            for _ in range(TURNS):
                for each in loads.values():
                    each.turn()
    rows: list[Row] = [
        {"log": name, "items": past.n_items, "server": server} | each.row() for server, each in loads.items()
    ]
    return [rows[0] | {"times_plain": rows[0]["lists/s"] / rows[1]["lists/s"]}, rows[1]]


class _Load:
    """One server's share of the same traffic."""

    def __init__(self, server: Server, events: list[tuple[str, str, int | None]]) -> None:
        self._server, self._posts, self._replies = server, self._traffic(events), list[Reply]()
        self._seconds = self._cpu_seconds = 0.0
        self._send(WARM_SECONDS)

    def turn(self) -> None:
        started, cpu = time.perf_counter(), sum(self._server.process.cpu_times()[:2])
        self._replies += self._send(TURN_SECONDS)
        self._seconds += time.perf_counter() - started
        self._cpu_seconds += sum(self._server.process.cpu_times()[:2]) - cpu

    def row(self) -> Row:
        lists, events = (
            [reply.nanoseconds for reply in self._replies if (reply.path, reply.status) == (path, 200)]
            for path in ("/recommend", "/events")
        )
        return {
            "lists/s": len(lists) / self._seconds,
            "median_ms": sg.Timing.of(lists).median,
            "p99_ms": sg.Timing.of(lists).p99,
            "events_p99_ms": sg.Timing.of(events).p99,
            "cpu_ms/list": 1e3 * self._cpu_seconds / len(lists),
            "failed": len(self._replies) - len(lists) - len(events),
        }

    def _send(self, seconds: float) -> list[Reply]:
        end, replies = time.perf_counter() + seconds, list[Reply]()
        load(self._server, takewhile(lambda _: time.perf_counter() < end, self._posts), replies.append)
        if time.perf_counter() < end:
            raise ChildProcessError(f"the server stopped: {self._server.log.read_text()[-1000:]}")
        return replies

    @staticmethod
    def _traffic(events: list[tuple[str, str, int | None]]) -> Iterator[Post]:
        rng, visits = random.Random(0), list(dict.fromkeys((user, when) for user, _, when in events))
        for user, item, _ in cycle(events):
            yield "/events", [{"user": user, "item": item}]
            for visitor, _ in rng.choices(visits, k=LISTS_AN_EVENT):
                yield "/recommend", {"user": visitor}


def _kills(model: Path, state: Path) -> str:
    rng, acknowledged = random.Random(0), set[tuple[str, str]]()
    for kill in range(KILLS):
        with running(*SERVE, model, "--state", state) as server:
            acknowledged.update(killed_under_load(server, f"{kill}-", rng.randrange(20, 200)))
    kept = {event[:2] for event in nj.read_log(state, progress=False).events()}
    return (
        f"Killed {KILLS} times by kill -9 under load, the server had acknowledged {len(acknowledged):,} "
        f"events, and lost {len(acknowledged - kept):,}."
    )


def _memory(model: Path, state: Path) -> str:
    items, rng, sizes = nj.load(model).item_ids, np.random.default_rng(0), list[float]()

    def posts() -> Iterator[Post]:
        for first in takewhile(FLOOD.__gt__, count(0, FLOOD_BATCH)):
            drawn = enumerate(rng.choice(items, FLOOD_BATCH).tolist(), first)
            yield "/events", [{"user": f"visitor {number // 5}", "item": item} for number, item in drawn]

    def note(reply: Reply) -> None:
        if reply.status == 200:
            sizes.append(server.process.memory_info().rss / 2**20)

    caps = [f"--max-{name}={cap}" for name, cap in CAPS.items()]
    with running(*SERVE, model, "--state", state, *caps) as server:
        load(server, posts(), note, clients=2)
    peaks = ", ".join(f"{max(part):.0f}" for part in np.array_split(sizes, 5))
    return (
        f"Over {len(sizes) * FLOOD_BATCH:,} events of ever new users, at caps of {CAPS['users']:,} users and "
        f"{CAPS['edges']:,} edges, its peak memory in each fifth was {peaks} MiB."
    )
