import io
import json

import pytest

from nssr_jax.cli import main
from nssr_jax.reading.follow import Follower
from nssr_jax.reading.options import ReadOptions

LOG = "user,item,time,action\nu,b,3,buy\nv,a,1,view\nu,a,1,view\nu,x,4,\n,x,1,login\nu,b,2,cart\n"


def types(log):
    return [log.event_types.names[index] for index in log.types]


@pytest.mark.parametrize("column", ["time", "position"])
def test_types_follow_their_events(read, column):
    log = read(LOG.replace("time", column), event="action", target_event="buy")
    assert types(log) == ["view", "cart", "buy", "view"] and log.types.dtype == "int8"
    assert log.event_types.names == ("buy", "cart", "view") and log.event_types.targets == ("buy",)
    assert log.reading.left_out == {"without a user": 1, "without an event type": 1}


def test_types_and_targets_carry_over(read):
    like = json.loads(json.dumps(read(LOG, event=4, target_event=["buy"]).reading.options))
    later = read("action,user,item\nview,u,a\n", like=like)
    assert types(later) == ["view"] and later.event_types.targets == ("buy",)
    assert later.reading.options["target_event"] == ["buy"]
    with pytest.raises(ValueError, match="--event-column"):
        read("user,item\nu,a\n", like=like)
    assert read("user,item\nu,a\n", like=like, event="").types is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_event": "buy"}, "--event-column"),
        ({"event": 4, "target_event": "sell"}, "no event type 'sell'"),
    ],
)
def test_a_target_must_be_a_type(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(LOG, **options)


def test_a_likely_column_is_offered_and_not_used(read, write, capsys):
    assert read(LOG).types is None and "--event-column" not in str(read(LOG, where="action = view").reading)
    main(["inspect", str(write(LOG))])
    assert "--event-column 'action' (event=) tells apart 'view' 2, 'buy' 1" in capsys.readouterr().out
    main(["inspect", str(write(LOG)), "--event-column", "action", "--json"])
    assert json.loads(capsys.readouterr().out)["event_types"] == {"buy": 1, "cart": 1, "view": 2}


def test_a_pipe_gives_types():
    follower = Follower(io.BufferedReader(io.BytesIO(LOG.encode())), ReadOptions(event="action"))
    assert [event[3] for batch in follower.typed() for event in batch] == ["buy", "view", "view", "cart"]
