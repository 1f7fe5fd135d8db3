"""What a target produces, and how it is shown and recorded."""

import json
import os
import platform
import re
import shutil
import subprocess
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import nssr_jax as nj
import streamgraph as sg

RESULTS = Path(__file__).parent / "results"
ROOT = Path(__file__).parent.parent

Row = dict[str, Any]


def machine() -> dict[str, Any]:
    """The hardware, versions and commit that a measurement was made with."""
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "cpu": named[1] if named else platform.processor(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "python": platform.python_version(),
        "jax": metadata.version("jax"),
        "commit": _commit(),
    }


def device() -> str:
    """What JAX computes on here."""
    import jax  # streaming targets do without it

    kind = jax.devices()[0].device_kind
    return str(machine()["cpu"]) if kind == "cpu" else kind


def _commit() -> str | None:
    if not (ROOT / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()


@dataclass(frozen=True)
class Result:
    """`columns` maps each key shown to its format; a row may hold more than is shown."""

    caption: str
    columns: dict[str, str]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    figure: str | None = None
    machine: dict[str, Any] = field(default_factory=machine)

    @property
    def where(self) -> str:
        return "{cores} cores of {cpu}, Python {python}, JAX {jax}".format(**self.machine)

    def markdown(self, folder: str = ".") -> str:
        table = nj.format_table(self.rows, self.columns)
        figure = [f"![figure]({folder}/{self.figure})"] if self.figure else []
        return "\n\n".join([self.caption, table, *figure, *self.notes]) + "\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text()))

    def write(self, path: Path) -> None:
        write_json(path, asdict(self))


def write_json(path: Path, value: Any) -> None:
    with sg.replacing(path) as unfinished:
        unfinished.write_text(json.dumps(value, indent=1) + "\n")


def recorded(name: str) -> Result | None:
    path = RESULTS / f"{name}.json"
    return Result.read(path) if path.exists() else None


def pages() -> list[Path]:
    """Those of a checkout; an installed copy has none."""
    return [*ROOT.glob("BENCHMARKS.md"), *sorted(ROOT.glob("benchmarks/*.md"))]


def with_recorded_tables(page: Path) -> str:
    """Its text, with each `<!-- name -->` ... `<!-- end -->` block filled from results/name.json."""
    folder, tables = (
        RESULTS.relative_to(page.parent, walk_up=True).as_posix(),
        defaultdict[str, list[str]](list),
    )

    def fill(block: re.Match[str]) -> str:
        if block[1] == "machines":
            text = "".join(f"- {where}: {', '.join(names)}\n" for where, names in tables.items())
        elif result := recorded(block[1]):
            text = result.markdown(folder)
            if result.machine:
                commit = result.machine["commit"]
                tables[result.where].append(f"`{block[1]}`" + f" ({commit})" * bool(commit))
        else:
            text = "Not run.\n"
        return f"<!-- {block[1]} -->\n{text}<!-- end -->"

    return re.sub(r"<!-- ([\w-]+) -->\n.*?<!-- end -->", fill, page.read_text("utf-8"), flags=re.DOTALL)


def is_shown(name: str) -> bool:
    return any(f"<!-- {name} -->" in page.read_text("utf-8") for page in pages())


def record(name: str, result: Result, out: Path) -> None:
    if result.figure:
        shutil.copy(out / result.figure, RESULTS)
    result.write(RESULTS / f"{name}.json")
    for page in pages():
        page.write_text(with_recorded_tables(page), "utf-8")
