"""Against real server processes, on loopback."""

import json
import os
import re
import resource
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import takewhile
from pathlib import Path

import pytest

import nssr_jax as nj
import streamgraph as sg
from experiments.bench.serve_load import SERVE, killed_under_load, load, running
from nssr_jax.cli import main
from nssr_jax.server import guard
from tests.helpers import SMALL, as_dict, make_log, ring_log

ROOT = Path(__file__).parents[3]
JSON = {"Content-Type": "application/json"}


def call(server, method, path, body=None, status=200, headers=JSON):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(method, path, sent, headers)
        reply = connection.getresponse()
        text = reply.read().decode()
    assert reply.status == status, text
    assert reply.getheader("Access-Control-Allow-Origin") is None
    return json.loads(text) if reply.getheader("Content-Type") == "application/json" else text


def listed(server, **body):
    return call(server, "POST", "/recommend", body)["items"]


def metric(server, name):
    return float(re.search(rf"^nssr_{re.escape(name)} (.+)$", call(server, "GET", "/metrics"), re.M)[1])


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    nj.fit(nj.Best(**SMALL), ring_log(), epochs=15, progress=False).save(folder / "model")
    nj.fit(nj.Pop(), ring_log()).save(folder / "pop")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    env = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    with running(*SERVE, folder / "model", "--state", folder / "state", env=env) as started:
        yield started


def test_before_any_event_it_lists_as_the_model_does(server, folder):
    model, filters = nj.load(folder / "model"), {"deny": ["7"], "allow": list(range(20))}
    for asked in [
        {"user": "u5"},
        {"user": "nobody", "k": 3},
        {"history": [3, "what", "4"], **filters},
        {"user": "u5", "history": ["9"], "exclude_seen": False, "max_repeats": 1, "k": 30},
    ]:
        reply, expected = call(server, "POST", "/recommend", asked), model.recommend(**asked)
        assert reply.keys() == vars(expected).keys() and len(reply["scores"]) == len(expected.items)
        assert [reply[name] for name in ("items", "unknown", "fallback")] == [
            expected.items,
            expected.unknown,
            expected.fallback,
        ]
    reply, expected = (
        call(server, "POST", "/similar", {"item": 3, **filters}),
        model.similar_items(3, **filters),
    )
    assert reply["items"] == expected.items and reply["scores"] == pytest.approx(expected.scores, abs=1e-5)


def test_an_acknowledged_event_counts_once_and_at_once(server, folder):
    events = [
        {"user": "ann", "item": 3, "time": "2024-03-01T01:00:00+01:00", "id": 1},
        {"user": "ann", "item": "new", "time": 1_709_251_201.5, "id": 2},
    ]
    assert [call(server, "POST", "/events", events) for _ in range(2)] == [{"accepted": 2}, {"accepted": 0}]
    assert "new" in listed(server, history=["3"], k=40)
    assert not {"3", "new"} & {*listed(server, user="ann", k=40)}
    assert call(server, "POST", "/similar", {"item": "new", "k": 1})["items"] == ["3"]
    assert list(nj.read_log(folder / "state").events()) == [
        ("ann", "3", 1_709_251_200 * 10**9),
        ("ann", "new", pytest.approx(1_709_251_201_500_000_000, abs=999)),
    ]


def test_concurrent_results_equal_serial_ones(server):
    load(server, (("/events", [{"user": f"u{n % 40}", "item": n * 7 % 33}]) for n in range(200)), id)
    kinds = [
        {},
        {"history": ["3", "31"]},
        {"deny": list(range(9))},
        {"exclude_seen": False},
        {"where": "a = b"},
    ]
    posts = [("/recommend", {"user": f"u{n}", "k": 1 + n % 9} | kinds[n % 5]) for n in range(150)]
    serial, concurrent = [], []
    load(server, iter(posts), serial.append, clients=1)
    load(server, iter(posts), concurrent.append)
    concurrent.sort(key=lambda reply: int(reply.sent["user"][1:]))
    for alone, together in zip(serial, concurrent, strict=True):
        assert alone.status == together.status == (422 if "where" in alone.sent else 200)
        first, second = json.loads(alone.body), json.loads(together.body)
        assert first.pop("scores", 0) == pytest.approx(second.pop("scores", 0), abs=1e-4) and first == second


EVENT = {"user": "refused", "item": "1"}


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/events", [EVENT, {"user": "u"}], 422, "1.item: Field required"),
        ("/events", [EVENT | {"time": 1_709_251_200_000}], 422, "milliseconds"),
        ("/events", [EVENT | {"time": "noon"}], 422, "write a date like"),
        ("/events", [EVENT | {"time": float("nan")}], 422, "finite"),
        ("/events", [EVENT | {"item": True}], 422, "string"),
        ("/events", [EVENT | {"item": "\ud800"}], 422, "unicode"),
        ("/events", [EVENT | {"item": "x" * 1001}], 422, "1000"),
        ("/events", [EVENT] * 1001, 422, "1000"),
        ("/events", EVENT, 422, "list"),
        ("/events", b"[{", 422, "JSON"),
        ("/events", b"[" * 100_000, 400, "parsing"),
        ("/recommend", {"k": 501}, 422, "500"),
        ("/recommend", {"history": ["1"] * 1001}, 422, "1000"),
        ("/recommend", {"denny": ["1"]}, 422, "denny"),
        ("/recommend", {"history": ["1"], "types": []}, 422, "one type for each"),
        ("/recommend", {"active_days": 3}, 422, "no times"),
        ("/similar", {"item": "a\nb"}, 422, r"does not know the item 'a\nb'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named_and_changes_nothing(server, path, body, status, cause):
    before = metric(server, "journal_position")
    assert cause in call(server, "POST", path, body, status)["detail"]
    assert metric(server, "journal_position") == before


def test_what_a_web_page_could_send_is_refused(server):
    call(server, "POST", "/events", [EVENT], 415, {"Content-Type": "text/plain"})
    call(server, "POST", "/events", [EVENT], 415, {})
    call(server, "OPTIONS", "/events", None, 405, {"Origin": "http://shop.example"})
    for host in ("shop.example", "localhost.shop.example", "127.0.0.1.shop.example:80", ""):
        call(server, "GET", "/health", None, 403, {"Host": host})
    for host in ("localhost", "[::1]:80", "127.0.0.1:1"):
        call(server, "GET", "/health", None, 200, {"Host": host})


def begun(server, framing):
    """A connection whose request waits for its body."""
    connection = socket.create_connection(("127.0.0.1", server.port), 60)
    head = f"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{framing}\r\n\r\n"
    connection.sendall(head.encode())
    return connection


def test_a_large_request_is_refused_before_its_end(server):
    with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nCookie: ".ljust(guard.MAX_HEAD + 1, b"x"))
        assert connection.recv(12) == b"HTTP/1.1 400"
    with begun(server, f"Content-Length: {guard.MAX_BODY + 1}") as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    with begun(server, "Transfer-Encoding: chunked") as connection:
        connection.sendall(f"{2 * guard.MAX_BODY:x}\r\n".encode() + b" " * (guard.MAX_BODY + 1))
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_overload_gets_503_and_passes(server):
    def status():
        replies = []
        load(server, iter([("/recommend", {})]), replies.append, clients=1)
        return replies[0].status

    with ExitStack() as stack:
        for _ in range(guard.MAX_PENDING):
            stack.enter_context(begun(server, "Content-Length: 2"))
        until(lambda: status() == 503)
        assert call(server, "GET", "/health") == {"status": "ok"}
    until(lambda: status() == 200)


def test_ids_reach_neither_metrics_nor_the_log(server):
    call(server, "POST", "/events", [{"user": "a/secret", "item": "secret"}])
    call(server, "GET", "/secret", status=404)
    assert call(server, "DELETE", "/users/a%2Fsecret") == {"deleted": 1}
    assert metric(server, 'request_seconds_count{route="/users/{id:path}",status="200"}') == 1
    assert "secret" not in call(server, "GET", "/metrics") + server.log.read_text()


def test_a_new_model_is_taken_under_load_and_a_broken_one_is_not(server, folder):
    def under_load(outcome):
        name, replies = f'jobs_total{{job="model",outcome="{outcome}"}}', []
        posts = [("/recommend", {"user": "u3"}), ("/events", [{"user": "u4", "item": "4"}])]
        numbers = takewhile(lambda n: n % 200 != 199 or not metric(server, name), range(10**6))
        load(server, (posts[n % 2] for n in numbers), replies.append)
        assert {reply.status for reply in replies} == {200} and metric(server, name) == 1

    assert call(server, "PUT", "/unavailable", ["gone"]) == {"unavailable": 1}
    call(server, "DELETE", "/users/u7")
    newer = make_log(as_dict(ring_log()) | {"fan": ["gone", "hit"] * 99})
    nj.fit(nj.Pop(), newer).save(folder / "model")
    under_load("ok")
    assert listed(server, user="u7", k=1) == ["hit"]
    (folder / "model" / "nssr-model.json").write_text("{")
    under_load("failed")
    assert listed(server, user="u7", k=1) == ["hit"] and "is damaged" in server.log.read_text()


def test_schemathesis_finds_no_server_error(server, tmp_path):
    command = f"run http://127.0.0.1:{server.port}/openapi.json --phases examples,coverage,fuzzing -n 15"
    command += " --checks not_a_server_error,response_schema_conformance --generation-deterministic"
    done = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", *command.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Tested: 7" in done.stdout, done.stdout + done.stderr


def test_kills_and_a_full_disk_lose_nothing(folder, tmp_path):
    command, acknowledged = (*SERVE, folder / "pop", "--state", tmp_path / "state"), []
    for kill in range(3):
        with running(*command) as server:
            if not kill:
                call(server, "PUT", "/unavailable", [5])
                call(server, "DELETE", "/users/u7")
            acknowledged += killed_under_load(server, f"{kill}-", 60 + 50 * kill)

    with running(*command) as server:
        assert sorted(listed(server, k=99), key=int) == [str(item) for item in range(30) if item != 5]
        assert call(server, "POST", "/recommend", {"user": "u7"})["fallback"]
        assert main(["serve", *map(str, command[3:])]) == 1  # the state is in use

        server.process.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        assert "disk is full" in call(server, "POST", "/events", [EVENT], 507)["detail"]
        call(server, "PUT", "/unavailable", [], 507)
        assert len(listed(server, user="u5")) == 10 and "5" not in listed(server, k=99)
        server.process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert call(server, "POST", "/events", [{"user": "last", "item": "1"}]) == {"accepted": 1}

        server.process.terminate()
        assert server.process.wait(60) == 0
    events = [event[:2] for event in nj.read_log(tmp_path / "state").events()]
    assert len(acknowledged) >= 330 and {*acknowledged, ("last", "1")} <= set(events)
    graph = sg.load(tmp_path / "state" / "nssr-graph.snapshot")
    learned = [(user, item) for user in graph.users if user[0] != "u" for item in graph.history(user)]
    assert sorted(learned) == sorted(events) and not graph.knows("refused")


def test_the_demo_answers_the_docs_curl_lines_and_needs_its_token(tmp_path):
    with running(*SERVE, "demo", env=os.environ | {"NSSR_TOKEN": "open sesame"}) as server:
        for header in ("", "Bearer open", "Bearer open sesame!", "Basic open sesame", "Bearer é"):
            call(server, "POST", "/events", [EVENT], 401, JSON | {"Authorization": header})
        call(server, "GET", "/metrics", status=401)
        assert call(server, "GET", "/openapi.json")["security"] and "swagger" in call(server, "GET", "/docs")
        pages = "".join((ROOT / page).read_text("utf-8") for page in ("README.md", "docs/serving.md"))
        lines = re.findall(r"^curl localhost:8000(\S+) (?:-X (\w+) ?)?(?:--json '(.+)')?", pages, re.M)
        assert len(lines) == pages.count("\ncurl ") >= 2
        for path, method, body in lines:
            headers = JSON | {"Authorization": "Bearer open sesame"}
            reply = call(server, method or "POST", path, body.encode(), headers=headers)
            assert reply.get("items", True) and not reply.get("fallback") and not reply.get("unknown")


def test_a_start_that_would_be_unsafe_or_fail_is_one_line(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("NSSR_TOKEN", raising=False)
    pop, state = str(folder / "pop"), ["--state", str(tmp_path / "state")]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in [
            ([pop], "--state"),
            (["no model", *state, "--host", "0.0.0.0"], "NSSR_TOKEN"),
            ([pop, *state, "--port", str(taken.getsockname()[1])], "in use"),
            (["no model", *state, "--port", "0"], "no saved model"),
        ]:
            assert main(["serve", *arguments]) == 1
            assert cause in (err := capsys.readouterr().err) and err.count("\n") == 1
    assert not (tmp_path / "state").exists()
