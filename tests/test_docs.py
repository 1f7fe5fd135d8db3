"""Every `sh` and `python` block under docs/ and in the README runs, in order, on a small shop's log."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import nssr_jax as nj
import streamgraph as sg
from nssr_jax.cli import main
from tests.helpers import as_dict, ring_log

DOCS = Path(__file__).parent.parent / "docs"


@pytest.mark.parametrize(
    "page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nssr_jax.train.final.MAX_EPOCHS", 2)
    rows = [
        f"{user},{item},Item {item},{1 if day < 15 else -1},2024-01-{day:02}"
        for user, items in as_dict(ring_log()).items()
        for day, item in enumerate(items, 1)
    ]
    Path("orders.csv").write_text("\n".join(["CustomerID,StockCode,Description,Quantity,InvoiceDate", *rows]))
    Path("later-orders.csv").write_text("CustomerID,StockCode,InvoiceDate\nu1,3,2024-02-01\n")
    kinds = ("view", "cart", "buy")
    clicks = [f"{row.rpartition(',Item')[0]},{kinds[n % 3]},{row[-10:]}" for n, row in enumerate(rows)]
    Path("clicks.csv").write_text("\n".join(["user,item,type,time", *clicks]))
    items = [f"{n},Item of kind {n // 5},{('Acme', 'Zenith')[n % 2]},{n}.5" for n in range(30)]
    Path("items.csv").write_text("\n".join(["item,title,brand,price", *items]))
    Path("new-items.csv").write_text("item,title,brand,price\nnew-1,Item of kind 2,Acme,9.5\n")
    names = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            if (
                ".venv/" in line
            ):  # installs, or needs a download; tests/experiments runs these on the demo log
                continue
            if line.startswith("nssr "):
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
            else:
                command = line.replace("nssr ", f"{shlex.quote(sys.executable)} -m nssr_jax.cli ")
                subprocess.run(command, shell=True, check=True)


def test_links_lead_to_a_page_and_a_heading():
    broken = []
    for page in [*DOCS.parent.glob("*.md"), *DOCS.glob("*.md"), *DOCS.parent.glob("benchmarks/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            headings = (
                re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor and target.exists() else []
            )
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_every_public_name_is_in_the_api_page():
    page = (DOCS / "api.md").read_text("utf-8")
    named = [getattr(package, name) for package in (nj, sg) for name in package.__all__]
    assert [each for each in named if callable(each) and not each.__doc__] == []
    assert [name for name in (*nj.__all__, *sg.__all__) if not re.search(f"`{name}[`(]", page)] == []
