"""Lists of items, in cells and in lines."""

import pytest

from tests.helpers import as_dict
from tests.nssr_jax.reading.exports import EVENTS, HISTORIES, objects, rows, session


@pytest.mark.parametrize("item", ["Red Mug, large", "SKU {n}", "1{n}|2{n}|33", "1,00{n}", "[REC] {n}"])
def test_an_item_with_marks_in_it_is_not_a_list(read, item):
    assert len(read(rows("user;item", "{u};" + item))) == len(EVENTS)


def test_lists_are_accounted_for(read):
    log = read('{"user": 1, "items": [5, null]}\n{"user": 2, "items": []}\n{"user": 3, "items": 7}\n')
    assert as_dict(log) == {"1": ["5"], "3": ["7"]} and log.reading.left_out == {"without an item": 2}
    with pytest.raises(ValueError, match="line 2: its lists differ"):
        read('{"user": 1, "items": [5], "ts": [1]}\n{"user": 2, "items": [5, 6], "ts": [1]}\n')
    log = read(objects(session, HISTORIES), where="events.aid != 702", item="aid")
    assert as_dict(log)["11"] == ["701", "703"] and log.reading.rows == len(EVENTS)


def test_a_ragged_table_is_not_taken_for_histories(read):
    with pytest.raises(ValueError, match="line 3: 2 field"):
        read("1 5 1700000000\n2 6 1700000000\n3 7\n4 8 1700000000 9\n5 8 1700000000\n")


@pytest.mark.parametrize("pad", [0, -1])
@pytest.mark.parametrize(("header", "form"), [("", '{{"user": {}, "items": {}}}'), ("user;items\n", "{};{}")])
def test_padding_is_asked_about(read, header, form, pad):
    padded = {user: ([pad] * 300 + list(map(int, items)))[-250:] for user, items in HISTORIES.items()}
    content = header + "\n".join(form.format(*pair) for pair in padded.items())
    with pytest.raises(ValueError, match=f"--drop-item='{pad}'"):
        read(content)
    log = read(content, drop_items=pad)
    assert as_dict(log) == HISTORIES == as_dict(read(content, like=log.reading.options))
    assert len(read(content, drop_items="")) == 750


def test_an_item_0_that_repeats_like_others_is_not_padding(read):
    assert as_dict(read("user,items\nu,[0 0 1]\nv,[2 2 0]\n")) == {"u": list("001"), "v": list("220")}


def test_lists_that_were_cut_short_are_refused(read):
    with pytest.raises(ValueError, match="cut short"):
        read("user,items\nu,[1 2 3 ... 7 8 9]\n")
