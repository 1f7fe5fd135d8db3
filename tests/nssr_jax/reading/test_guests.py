"""Users who are not one person."""

import json
import re

import pytest

from nssr_jax.cli import main
from tests.helpers import as_dict
from tests.nssr_jax.reading.exports import EVENTS, HISTORIES, PLAIN


@pytest.mark.parametrize("nobody", ["undefined", "NULL", "Guest", "(not set)", "-1", "None", "false", "0"])
def test_guests_are_left_out_and_counted(read, nobody):
    log = read(PLAIN + f"{nobody},999,2024-02-01\n" * 20)
    assert as_dict(log) == HISTORIES and log.reading.left_out == {"without a user": 20}
    assert "999" not in log.item_ids and repr(nobody) in str(log.reading)
    assert len(read(PLAIN + f"{nobody},999,2024-02-01\n", like=log.reading.options)) == len(EVENTS)


def test_an_outsized_user_is_pointed_out(read, write, capsys):
    content = PLAIN + "till,999,2024-02-01\n" * 20
    assert re.search("'till' has 62% .*--guest", str(read(content).reading))
    assert as_dict(read(content, guests="till")) == HISTORIES
    assert "0" in read(content.replace("till", "0"), guests=[]).user_ids
    main(["inspect", str(write(content)), "--json"])
    shown = json.loads(capsys.readouterr().out)
    assert shown["top_users"][0] == {"user": "till", "events": 20} and shown["options"]["time"] == ["time"]


def test_a_lone_user_is_pointed_out_and_kept(read):
    log = read("user,item\n" + "0,a\n" * 20)
    assert len(log) == 20 and "'0' has 100%" in str(log.reading)
