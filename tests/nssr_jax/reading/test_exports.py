"""The layouts of real exports are read with no options."""

import json

import pandas as pd
import pytest

from tests.helpers import as_dict
from tests.nssr_jax.reading.exports import (
    BY_USER,
    EVENTS,
    HISTORIES,
    PLAIN,
    SECONDS,
    flat,
    objects,
    parquet,
    per_user,
    rows,
    session,
    workbook,
    zipped,
)

TIMED = {
    "unfamiliar name": rows("user_id,item_id,watched_at", "{u},{i},{t:%FT%TZ}"),
    "unfamiliar name, unix": rows("user_id,item_id,when,event_id", "{u},{i},{s},170000000{n}"),
    "unfamiliar name, words": rows("user;item;Datum", "{u};{i};{t:%a, %d %b %Y %T} GMT"),
    "beside a duration": rows("user,item,watch_time,seen", "{u},{i},{n}00,{t:%F %T}"),
    "beside a version": rows("user,item,app_version,seen", "{u},{i},1.2.1{n},{t:%F %T}"),
    "no header": rows("", "{u},{i},{t:%FT%TZ}"),
    "no header, a type": rows("", "{u},{i},c{i},view,{s}"),
    "no header, a place": rows("", "{u}\t{i}\tk{i}\tCafe\t35.7{i}\t139.6\t540\t{t:%a %b %d %T +0000 %Y}"),
    "prefixed names": rows("hashed_user_id,parent_asin,timestamp", "{u},{i},{s}000"),
    "shop": rows(
        "Name,Email,Paid at,Created at,Lineitem name,Lineitem sku", "#1,{u},,{t:%F %T} +0000,Mug,{i}"
    ),
    "date and digits": rows("user,item,day,time", "{u},{i},{t:%F},{t:%H%M%S}"),
    "two numbers": rows("user,item,date,time", "{u},{i},{t:%Y%m%d},{t.hour}{t:%M%S}"),
    "date and clock": rows("user,item,Order Date,Order Time", "{u},{i},{t:%m/%d/%Y},{t:%I:%M:%S %p}"),
    "date and offset": rows("session_id;item_id;timeframe;eventdate", "{u};{i};{ms};{t:%F}"),
    "date and a whole time": rows("user,item,date,time", "{u},{i},{t:%F},{s}"),
    "date and clock, unfamiliar": rows("user;item;Datum;Uhrzeit;Dauer_length", "{u};{i};{t:%F};{t:%T};3:45"),
    "date and a finer time": rows("user,item,date,time_ms", "{u},{i},{t:%Y%m%d},{s}000"),
    "beside a birthday": rows("user,item,birth_date,seen", "{u},{i},1990-01-{u},{t:%F %T}"),
    "date in parts": rows("user,item,year,month,day,time", "{u},{i},{t.year},{t.month},{t.day},{t:%T}"),
    "date in named parts": rows(
        "user,item,date_day,date_month,date_year,date_hour,date_minute,date_second",
        "{u},{i},{t.day},{t.month},{t.year},{t.hour},{t.minute},{t.second}",
    ),
    "date and clock in parts": rows(
        "user,item,date,hour,minute,second", "{u},{i},{t:%F},{t.hour},{t.minute},{t.second}"
    ),
    "comments": "% a graph\n% 12 3 6\n" + rows("", "{u} {i} 1 {s}"),
    "qualified names": rows("customer_unique_id,product_sku_hash,ts", "{u},{i},{s}"),
    "a person beside a session": objects(
        lambda e: {"distinct_id": e["u"], "properties": {"$session_id": e["s"], "sku": e["i"]}, "ts": e["s"]}
    ),
    "type tags": objects(
        lambda e: {"userId": {"$oid": e["u"]}, "sku": {"S": e["i"]}, "createdAt": {"_seconds": e["s"]}}
    ),
    "digits and a clock": rows("user,item,at", "{u},{i},{t:%Y%m%d %T}"),
    "no header, date and clock": rows("", "{u} {i} {t:%F %T}"),
    "a finer time, spelled otherwise": rows("user,item,date,logged", "{u},{i},{t:%m/%d/%Y},{t:%F %T}"),
    "mixed units": rows("user,item,ts", "{u},{i},{s}").replace(f"{SECONDS[0]}", f"{SECONDS[0]}000"),
    "mixed spellings": PLAIN.replace("2024-01-14", "14.01.2024"),
    "objects": objects(
        lambda e: {"user": {"id": e["u"], "ip": e["s"]}, "product": {"id": e["i"]}, "ts": e["s"]}
    ),
    "properties": objects(
        lambda e: {
            "userId": e["u"],
            "anonymousId": "a",
            "properties": {"product_id": e["i"], "tags": ["x", "y"]},
            "timestamp": e["t"].isoformat(),
            "receivedAt": "2025-01-01T00:00:00Z",
        }
    ),
    "json in a cell": rows("user,ts,properties", '{u},{s},"{{""sku"": {i}, ""a/b"": 1}}"'),
    "sessions": objects(session, HISTORIES),
    "sessions, parquet": parquet(list(map(session, HISTORIES))),
    "sessions, wrapped": json.dumps({"count": 3, "result": {"sessions": list(map(session, HISTORIES))}}),
    "wrapped": json.dumps(
        {"account": 5, "made": "2025-01-01", "data": list(map(flat, EVENTS)), "errors": []}, indent=1
    ),
    "indented objects": "".join(json.dumps(flat(event), indent=2) + "\n" for event in EVENTS),
    "orders of items": objects(
        lambda e: {"customer": {"id": e["u"]}, "line_items": [{"sku": e["i"]}], "ts": e["s"]}
    ),
    "parallel lists": parquet(
        [
            {"user": u, "items": [e["i"] for e in es], "times": [e["t"] for e in es]}
            for u, es in BY_USER.items()
        ]
    ),
    "baskets in lists": objects(
        lambda u: {"user": u, "items": [[e["i"]] for e in BY_USER[u]], "ts": [e["s"] for e in BY_USER[u]]},
        HISTORIES,
    ),
    "parallel cells": per_user("user\titem_ids\ttimestamps", "{u}\t{i}\t{s}", ","),
    "bracketed cells": per_user("user,item_id,ts", '{u},"[{i}]","[{s}]"', ", "),
    "pandas, by columns": pd.DataFrame(map(flat, EVENTS)).to_json(),
    "pandas, by index": pd.DataFrame(map(flat, EVENTS)).to_json(orient="index"),
    "pandas, split": pd.DataFrame(map(flat, EVENTS)).to_json(orient="split"),
    "backslashes": rows("user,note,item,ts", r'{u},"a \"b\", c\",{i}\"",{i},{s}'),
    "a backslash last": rows("user,note,item,ts", r'{u},"C:\","{i}",{s}'),
    "zip": zipped(**{"README.txt": "Hello, there", "data/log.csv": PLAIN, "__MACOSX/._log.csv": "x"}),
    "workbook": workbook(),
    "zipped workbook": zipped(**{"Retail.xlsx": workbook()}),
}
ORDERED = {
    "order": rows("user_id,order_number,product_id", "{u},{n},{i}"),
    "order and position": rows("user,order_number,add_to_cart_order,item", "{u},1,{n},{i}"),
    "counted visits": rows("fullVisitorId,visitNumber,hitNumber,productSKU", "{u},1,{n}0,{i}"),
    "an object of histories": json.dumps(HISTORIES),
    "arrows": per_user("user,prev_items", "{u},{ordered}", " > "),
    "order and days since": rows("user,order_number,days_since_prior_order,item", "{u},{n},7.0,{i}"),
    "position": rows("session,item,position", "{u},{i},{n}"),
    "step": objects(lambda e: {"session_id": e["u"], "step": e["n"] * 5, "item": e["i"]}),
    "line a user": per_user("", "{u} {ordered}"),
    "line a user, commas": per_user("", "{u},{ordered}", ","),
    "line a user, padded": per_user("", "{u}  {ordered} \r"),
    "tab, then spaces": per_user("", "{u}\t{ordered}"),
    "history": per_user("user,history", "{u},{ordered}", "|"),
    "sequence type": per_user("user_id:token\titem_id_list:token_seq", "{u}\t{ordered}"),
    "python lists": per_user("user,item", "{u},\"['{ordered}']\"", "', '"),
    "tuples": per_user("user;item", "{u};({ordered})", ", "),
    "line a user, with a header": per_user("user_id item_ids", "{u} {ordered}"),
    "numpy lists": per_user("user,item", "{u},[{ordered}]"),
    "numpy scalars": per_user("user;item", "{u};[np.int64({ordered})]", "), np.int64("),
    "numpy texts": per_user("user;item", "{u};[np.str_('{ordered}')]", "'), np.str_('"),
    "numpy arrays": per_user("user;item", "{u};array([{ordered}], dtype=int32)", ", "),
    "json lists": objects(
        lambda user: {"user_id": int(user), "item_id": list(map(int, HISTORIES[user]))}, HISTORIES
    ),
}


@pytest.mark.parametrize("name", TIMED | ORDERED)
def test_a_layout_is_read_unaided_and_again_by_its_schema(read, name):
    log = read((TIMED | ORDERED)[name])
    assert as_dict(log) == HISTORIES and log.reading.rows == len(EVENTS)
    assert log.times is None if name in ORDERED else log.times.tolist() == [s * 10**9 for s in SECONDS]
    assert [event[1] for event in log.events() if event[0] == "13"] == HISTORIES["13"]
    schema = json.loads(json.dumps(log.reading.options))
    assert read((TIMED | ORDERED)[name], **schema).fingerprint() == log.fingerprint()
    assert as_dict(read(parquet(list(map(flat, EVENTS))), like=schema)) == HISTORIES
