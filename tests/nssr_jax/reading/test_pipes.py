import io
import json
import os
import subprocess
import sys

import pytest

from nssr_jax.reading.follow import Follower
from nssr_jax.reading.options import ReadOptions

S = 10**9


def follow(text, size, **options):
    """The events and the follower, when lines come `size` at a time."""
    lines = text.splitlines(keepends=True)
    follower = Follower(io.BufferedReader(io.BytesIO()), ReadOptions(**options))
    follower._batches = lambda: (lines[start : start + size] for start in range(0, len(lines), size))
    return [event for batch in follower for event in batch], follower


CASES = {
    "floats and gaps": (
        "user,item,ts\n17850.0,1.0,10\n17850.0,2.0,11\nNULL,3.0,12\nNone,4.0,13\n9,1,14\n",
        [("17850", "1", 10 * S), ("17850", "2", 11 * S), ("9", "1", 14 * S)],
        {"without a user": 2},
    ),
    "bad lines": (
        'user,item,time\nu\nu,a,never\n\nu,a,1\nu,"b,2\nu,c,3,4\nu,caf\ufffd,5\nuser,item,time\nu,e,\nu,d,6\n',
        [("u", "a", S), ("u", "d", 6 * S)],
        {"that are malformed": 3, "with an unreadable time": 1, "with an unusable item": 1}
        | {"repeating the header": 1, "without a time": 1},
    ),
    "json": (
        '{"user": 1, "type": "login"}\n{"user": 1, "p": {"sku": 100000000000000000001}}\n{"user": 1\n[]\n'
        '{"user": "\\ud800", "p": {"sku": 2}}\n{"user": 2, "p": 3}\n{"user": 2.0, "p": {"sku": "b"}}\n',
        [("1", "100000000000000000001", None), ("2", "b", None)],
        {"that are malformed": 3, "without an item": 2},
    ),
    "lists": (
        '{"user": 1, "items": [5, 6], "ts": [1, 2]}\n{"user": 2, "items": [5], "ts": [1, 2]}\n',
        [("1", "5", S), ("1", "6", 2 * S)],
        {"with uneven lists": 2},
    ),
    "dates settled later": (
        "user,item,date\nu,a,01/02/1970\nu,b,13/02/1970\nu,c,02/13/1970\nu,d,02/03/1970\n",
        [("u", "a", 31 * 86_400 * S), ("u", "b", 43 * 86_400 * S), ("u", "d", 60 * 86_400 * S)],
        {"with an unreadable time": 1},
    ),
    "units": (
        "Export\nuser,item,ts\nu,a,1700000000\nu,b,1700000001000\n",
        [("u", "a", 1_700_000_000 * S), ("u", "b", 1_700_000_001 * S)],
        {},
    ),
    "lists in cells": (
        "u,5 6 7\nv,6 7\n",
        [("u", "5", None), ("u", "6", None), ("u", "7", None), ("v", "6", None), ("v", "7", None)],
        {},
    ),
    "backslashes": (
        'user,item\nu,"5\\" nail"\n\\N,"a\\"b"\n',
        [("u", '5" nail', None)],
        {"without a user": 1},
    ),
    "no header": ("u a\nu b c\nv a\n", [("u", "a", None), ("v", "a", None)], {"that are malformed": 1}),
}


@pytest.mark.parametrize(("text", "events", "left_out"), CASES.values(), ids=CASES)
def test_a_pipe_reads_the_same_at_any_speed(text, events, left_out):
    results = [follow(text, size) for size in (1, 2, 100)]
    for found, follower in results:
        assert found == events and follower.lines_read == text.count("\n")
        assert follower.reading.left_out == left_out and follower.reading == results[0][1].reading
        assert follower.reading.rows == len(events) + sum(left_out.values())


def test_the_first_few_bad_lines_are_named():
    _, follower = follow("user,item,qty\nu,a,1\n" + "u,a,many\nu\n" * 9, 3, where="qty > 0")
    assert [note.split(":")[0] for note in follower.reading.notes if "line" in note] == [
        f"left out line {line}" for line in range(3, 8)
    ]
    assert sum(follower.reading.left_out.values()) == 18


def test_an_order_is_refused_or_pointed_out_at_once(caplog):
    caplog.set_level("INFO", "nssr_jax")
    text = "user,item,position\nu,b,2\nu,a,1\n"
    with pytest.raises(ValueError, match=r"order of its lines.*--order-column"):
        follow(text, 1, order="position")
    assert not follow(text, 1, order="")[1].reading.notes[:-1] and not caplog.text
    events, follower = follow(text, 1)
    assert [event[1] for event in events] == ["b", "a"]
    assert all("'position' does not order them" in said for said in (str(follower.reading), caplog.text))


def test_a_schema_that_never_settles_is_asked_for(monkeypatch):
    monkeypatch.setattr("nssr_jax.reading.follow.PATIENCE", 5)
    for text in ("user,item,date\nu,a,01/02/2024\n", "user,item,date\n" + "u,a,01/02/2024\n" * 200):
        with pytest.raises(ValueError, match=r"line 2.*--day-first"):
            follow(text, 50)
    assert len(follow(text, 500, day_first=True)[0]) == 200


def test_one_line_is_delivered_without_waiting_for_another():
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as source, os.fdopen(writer, "wb", buffering=0) as sink:
        follower = Follower(source, ReadOptions())
        batches = filter(None, follower)
        sink.write(b"user,item\nu,a\n")
        assert next(batches) == [("u", "a", None)]
        sink.write(b"x" * 2_500_000 + b"\nu,b\n")
        assert next(batches) == [("u", "b", None)] and "line 3" in follower.reading.notes[-1]
        follower.stop()
        assert list(batches) == []


def test_the_command_goes_on_after_a_bad_line():
    command = [sys.executable, "-m", "nssr_jax.cli", "stream", "-", "--json"]
    piped = subprocess.run(
        command, input="user,item,time\nu,a,1\n\nu,b,2\nu,c,never\nu,d,4\n", capture_output=True, text=True
    )
    assert piped.returncode == 0 and "line 5" in piped.stderr and json.loads(piped.stdout)[0]["events"] == 3
