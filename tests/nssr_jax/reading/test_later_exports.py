"""Reading an export like an earlier one."""

import json

import pandas as pd
import pytest

from tests.helpers import as_dict

FIRST = "who,what,title,qty,day\nu,a,Ant,1,13/01/2024\nu,P,Post,1,14/01/2024\nu,b,Bee,-1,15/01/2024\n"
LATER = pd.DataFrame(
    {
        "day": ["02/03/2024", "01/03/2024", "01/03/2024", "01/03/2024"],
        "qty": [1, 1, 1, -1],
        "title": ["Ant", "Cow", "Post", "Bee"],
        "what": list("acPb"),
        "who": "u",
    }
)


@pytest.mark.parametrize("form", ["csv", "parquet", "typed"])
def test_a_later_export_is_read_alike_unless_told_otherwise(read, form):
    like = read(FIRST, user=1, item=2, names=3, where="4 > 0", drop_items=["Post"]).reading.options
    typed = LATER.assign(day=pd.to_datetime(LATER.day, dayfirst=True)).to_parquet()
    later = {"csv": LATER.to_csv(index=False, sep=";"), "parquet": LATER.to_parquet(), "typed": typed}[form]
    log = read(later, like=json.loads(json.dumps(like)))
    assert as_dict(log) == {"u": ["c", "a"]} and log.item_names == {"a": "Ant", "c": "Cow"}
    assert log.time_range()[0] == "2024-03-01T00:00:00Z" and log.reading.options["drop_items"] == ["Post"]
    assert read(LATER.to_csv(index=False), like=log.reading.options).fingerprint() == log.fingerprint()
    assert as_dict(read(later, like=like, where=(), drop_items=[], file_order=True)) == {"u": list("acPb")}
