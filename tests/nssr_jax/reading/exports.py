"""One small log, and the means to write it as real exports do: newest first where it has times."""

import io
import json
import zipfile
from datetime import UTC, datetime, timedelta

import polars as pl
import xlsxwriter

HISTORIES = {
    "11": ["701", "702", "703"],
    "12": ["702", "701", "704", "706"],
    "13": ["702", "703", "705", "701", "704"],
}
START = datetime(2024, 1, 13, 9, 5, 7, tzinfo=UTC)
EVENTS = [
    {"u": user, "i": item, "n": n, "t": START + timedelta(hours=11 * n, minutes=int(user))}
    for user, items in HISTORIES.items()
    for n, item in reversed(list(enumerate(items)))
]
for event in EVENTS:
    event["s"] = int(event["t"].timestamp())
    event["ms"] = event["s"] % 86_400 * 1000
SECONDS = [event["s"] for event in sorted(EVENTS, key=lambda event: (event["u"], event["n"]))]
BY_USER = {user: [event for event in EVENTS if event["u"] == user] for user in HISTORIES}


def rows(header, form):
    return "".join(f"{line}\n" for line in [*filter(None, [header]), *(form.format(**e) for e in EVENTS)])


def objects(make, over=EVENTS):
    return "".join(json.dumps(make(one)) + "\n" for one in over)


def per_user(header, form, separator=" "):
    def line(user, events):
        lists = {key: separator.join(str(event[key]) for event in events) for key in "is"}
        return form.format(u=user, ordered=separator.join(HISTORIES[user]), **lists)

    return "\n".join([*filter(None, [header]), *(line(*pair) for pair in BY_USER.items())]) + "\n"


def flat(event):
    return {"user_id": event["u"], "item_id": event["i"], "ts": event["s"]}


def session(user):
    return {"session": user, "events": [{"aid": int(e["i"]), "ts": e["s"] * 1000} for e in BY_USER[user]]}


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook():
    settings = {"default_date_format": "yyyy-mm-dd hh:mm", "remove_timezone": True}
    with xlsxwriter.Workbook(buffer := io.BytesIO(), settings) as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Exported by", "the shop"])
        for year, part in enumerate((EVENTS[:5], EVENTS[5:])):
            sheet = book.add_worksheet(f"Part {year}")
            sheet.write_row(1, 1, ["StockCode", "InvoiceDate", "Customer ID"])
            for row, event in enumerate(part, 2):
                sheet.write_row(row, 1, [int(event["i"]), event["t"], int(event["u"])])
    return buffer.getvalue()


def parquet(records):
    pl.DataFrame(records).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


PLAIN = rows("user,item,time", "{u},{i},{t:%F %T}")
