import random
import sqlite3
from contextlib import closing

import pytest

import nssr_jax as nj
from nssr_jax.cli import main
from nssr_jax.server.journal import JOURNAL_FILE, Event, Journal
from tests.helpers import as_dict, ring_csv

LATER = 1_710_000_000 * 10**9


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path, writable=True)) as opened:
        yield opened


def test_an_event_sent_again_with_its_id_counts_once(journal, tmp_path):
    once, plain = Event("ann", "tea", 1, None, "order 1"), Event("ann", "jam", 2)
    same_order = once._replace(item="milk", time=3)
    assert journal.append([[once, plain, once], [], [once._replace(time=9), plain, same_order]]) == [2, 0, 2]
    assert as_dict(nj.read_log(tmp_path)) == {"ann": ["tea", "jam", "jam", "milk"]}


def test_it_is_read_with_exact_ids_times_and_types(journal, tmp_path):
    events = [
        (" z\n", "1.0", LATER + 2, "view"),
        ("NULL", "é\0", LATER, None),
        (" z\n", "007", LATER + 1, "buy"),
    ]
    journal.append([[Event(*event) for event in events]])
    log = nj.read_log(tmp_path, target_event="buy")
    assert list(log.events(by_time=False)) == [event[:3] for event in events]
    assert [log.event_types.names[index] for index in log.types] == ["buy", "view", "buy"]
    assert log.event_types.targets == ("buy",)
    earlier = {"where": ["Quantity > 0"], "drop_items": ["007"], "guests": ["NULL"]}
    log = nj.read_log(tmp_path, like=earlier)
    assert (as_dict(log), log.event_types, log.reading.options) == ({" z\n": ["1.0"]}, None, earlier)
    assert log.reading.left_out == {"without a user": 1, "of dropped items": 1}
    with pytest.raises(ValueError, match="where does not apply"):
        nj.read_log(tmp_path, where="price > 0")


def test_a_deleted_user_is_in_no_file(journal, tmp_path):
    rng = random.Random(0)
    for _ in range(20):
        assert journal.append([[Event(f"<user {rng.randrange(40)}>", "tea", n) for n in range(200)]]) == [200]
    for user in range(20):
        assert journal.delete(f"<user {user}>") > 50
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert [user for user in range(40) if f"<user {user}>".encode() in stored] == list(range(20, 40))


@pytest.mark.parametrize("later", [[], [Event("u1", "3", LATER), Event("u2", "4", LATER)]])
def test_a_warm_start_drops_deleted_users_but_keeps_what_they_did_since(journal, tmp_path, later):
    (ring := tmp_path / "ring.csv").write_text(ring_csv())
    fit, model = ["fit", "--model", "transitions", "--out", str(tmp_path / "model")], tmp_path / "model"
    assert main([*fit, str(ring)]) == 0
    journal.append([[Event("u0", "3", LATER)]])
    for user in ("u0", "u1"):
        journal.delete(user)
    journal.append([later])
    expected = {user: items for user, items in as_dict(nj.read_log(ring)).items() if user not in ("u0", "u1")}
    for event in later:
        expected.setdefault(event.user, []).append(event.item)
    for _ in range(2):  # each night reads the whole journal again
        assert main([*fit, str(tmp_path), "--warm-start", str(model)]) == 0
        users, items = nj.load(model).users, nj.load(model).item_ids
        assert {user: items[users.histories[row]].tolist() for row, user in enumerate(users.ids)} == expected


def test_an_empty_a_newer_and_a_damaged_journal_are_named(journal, tmp_path):
    with pytest.raises(ValueError, match="has no events"):
        nj.read_log(tmp_path)
    journal.close()
    with closing(sqlite3.connect(tmp_path / JOURNAL_FILE)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(ValueError, match="upgrade"):
        nj.read_log(tmp_path)
    (tmp_path / JOURNAL_FILE).write_text("x" * 9999)
    with pytest.raises(OSError, match="not a database"):
        nj.read_log(tmp_path)
