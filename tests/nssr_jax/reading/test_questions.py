"""Where two readings are plausible, the reader asks."""

import shlex

import pytest

import nssr_jax as nj
from nssr_jax.cli import main
from tests.helpers import as_dict
from tests.nssr_jax.reading.exports import BY_USER, HISTORIES, PLAIN, objects, per_user, rows

ASKED = {
    "time between": (rows("", "{u}\t{t:%FT%TZ}\t41.3{n}\t-72.5\t{i}"), "--user-column", "1 --item-column 5"),
    "a row id first": (rows("", "{s}{u},{u},{i},{t:%F %T}"), "--user-column", "2 --item-column 3"),
    "two times": (rows("user,item,opened,closed", "{u},{i},{t:%F %T},2025-01-01"), "--time-column", "opened"),
    "a number beside a date": (
        rows("user,item,date,seconds", "{u},{i},2024-01-13,{n}500"),
        "--time-column 'date' --time-column 'seconds'",
        "",
    ),
    "elapsed time": (rows("user,item,elapsed", "{u},{i},{n}500"), "--time-column", "elapsed"),
    "a duration called time": (rows("user,item,time,seen", "{u},{i},90,{t:%F %T}"), "--time-column", "seen"),
    "a time in each entry": (
        objects(
            lambda u: {
                "user": u,
                "date": "2025-01-01",
                "events": [{"sku": e["i"], "at": e["s"]} for e in BY_USER[u]],
            },
            HISTORIES,
        ),
        "--time-column",
        "events.at",
    ),
    "pairs": (
        objects(lambda u: {"user": u, "history": [[e["i"], e["s"]] for e in BY_USER[u]]}, HISTORIES),
        "--item-column",
        "history.0",
    ),
    "a field that comes late": (
        '{"user": 11, "ts": 1700000000, "properties": {}}\n' * 250
        + objects(lambda e: {"user": e["u"], "ts": e["s"], "properties": {"sku": e["i"]}}),
        "--item-column",
        "properties.sku",
    ),
    "two clocks": (
        rows("user,item,date,start,end", "{u},{i},{t:%F},{t:%T},23:59:00"),
        "--time-column 'date' --time-column 'start'",
        "",
    ),
    "one account": (rows("account_id,kunde,item,ts", "7,{u},{i},{s}"), "--user-column", "kunde"),
    "a vague name": (rows("client,session_id,item,ts", "web,{u},{i},{s}"), "--user-column", "session_id"),
    "an order's line": (rows("user,order_item_id,dish,ts", "{u},{s},{i},{s}"), "--item-column", "dish"),
    "a history and its end": (
        objects(lambda u: {"user": u, "history": HISTORIES[u], "item": "9"}, HISTORIES),
        "--item-column",
        "history",
    ),
    "a list of counters": (
        objects(
            lambda u: {"user": u, "items": HISTORIES[u][::-1], "ts_list": [e["n"] for e in BY_USER[u]]},
            HISTORIES,
        ),
        "--time-column",
        "ts_list",
    ),
    "a counter": (rows("user,item,week", "{u},{i},{n}"), "--time-column", "week"),
    "a fact of the user": (rows("user,item,first,pos", "{u},{i},2020-01-{u},{n}"), "--time-column", "pos"),
    "a falling id": (rows("user,order_id,item", "{u},10{n},{i}"), "--order-column", "order_id"),
    "counted days": (
        rows("user,item,day,time", "{u},{i},{n},900"),
        "--order-column",
        "day --order-column time",
    ),
    "an unfamiliar order": (rows("user,item,n", "{u},{i},{n}"), "--order-column", "n"),
    "spreadsheet days": (rows("user,item,bought", "{u},{i},4530{n}.5"), "--time-column", "bought"),
    "a count of items": (rows("user,dish,items,ts", "{u},{i},2,{s}"), "--item-column", "dish"),
    "two orders": (rows("user,item,rank,step", "{u},{i},1,{n}"), "--order-column", "step"),
    "year first": (
        rows("user,item,date", "{u},{i},{t:%y-%m-%d %H:%M}"),
        "--time-format '%y-%m-%d %H:%M'",
        "",
    ),
    "mostly guests": (rows("session_id,user_id,item,ts", "{u},NA,{i},{s}"), "--user-column 'session_id'", ""),
    "perhaps lists": (per_user("user,item", "{u},{ordered}") + "11,\n", "--list-separator ' '", ""),
    "mostly untimed": (PLAIN + "11,701,\n" * 9, "--where 'time > 1700-01-01'", ""),
}


@pytest.mark.parametrize(("content", "advice", "rest"), ASKED.values(), ids=ASKED)
def test_doubt_is_one_line_whose_advice_works(write, capsys, monkeypatch, content, advice, rest):
    path, logs, read_log = str(write(content)), [], nj.read_log
    assert main(["inspect", path]) == 1
    (question,) = capsys.readouterr().err.splitlines()
    assert advice in question
    monkeypatch.setattr(nj, "read_log", lambda *args, **kw: logs.append(read_log(*args, **kw)) or logs[-1])
    assert main(["inspect", path, *shlex.split(f"{advice} {rest}")]) == 0
    assert as_dict(logs[0]) == HISTORIES


def test_items_before_users_are_noticed_by_their_spelling(read):
    content = "B00AAAAAA1,A1,5.0,1700000002\n0306406152,A1,4.0,1700000001\n"
    with pytest.raises(ValueError, match="--user-column 2 --item-column 1"):
        read(content)
    log = read(content, user=2, item=1)
    assert as_dict(log) == {"A1": ["0306406152", "B00AAAAAA1"]}
    assert as_dict(read("item,user\na,u\n", like=log.reading.options)) == {"u": ["a"]}


def test_an_order_does_not_hide_doubt_about_the_time(read):
    content = rows("user,item,opened,closed,n", "{u},{i},{t:%F %T},2025-01-01,{n}")
    with pytest.raises(ValueError, match=r"--time-column.*'' for none"):
        read(content, order="n")
    assert as_dict(read(content, order="n", time="")) == HISTORIES


@pytest.mark.parametrize(("column", "values"), [("period", range(900, 0, -50)), ("order_id", [70, 90] * 9)])
def test_numbers_that_disagree_with_the_rows_are_asked_about(read, column, values):
    with pytest.raises(ValueError, match=f"--order-column.*{column}"):
        read(f"user,item,{column}\n" + "".join(f"u,a,{value}\n" for value in values))


@pytest.mark.parametrize("column", ["Item No", "content"])
def test_a_constant_item_is_asked_about(read, column):
    content = rows(f"user,{column},Material,ts", "{u},10,{i},{s}")
    with pytest.raises(ValueError, match=f"--item-column.*'Material'.*'{column}' never changes"):
        read(content)
    assert as_dict(read(content, item="Material")) == HISTORIES and read(content, item=column).n_items == 1


def test_one_user_or_item_with_no_rival_is_not_asked_about(read):
    assert read(rows("user,item,title,ts", "7,{i},Mug {i},{s}")).n_users == 1
    assert read(rows("user,item,rating,ts", "{u},7,{n},{s}")).n_items == 1
