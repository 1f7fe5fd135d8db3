"""`--plot`: the learning curves of the runs that a command makes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import nssr_jax as nj
from nssr_jax.cli.output import say

Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw learning curves, as .png, .svg or .pdf.")]


@contextmanager
def plotting(path: Path | None) -> Iterator[None]:
    """The curves are those of the validated runs, where there are any."""
    if path is None:
        yield
        return
    if path.suffix.lower() not in (".png", ".svg", ".pdf") or not path.parent.is_dir():
        raise ValueError(f"--plot needs a .png, .svg or .pdf file in a folder that exists, not {str(path)!r}")
    runs: dict[tuple[bool, str], list[nj.EpochReport]] = {}

    def keep(record: Any) -> bool:
        if getattr(record, "report", None):
            key = bool(record.report.metrics), record.run
            while key in runs and runs[key][-1].epoch >= record.report.epoch:  # another model of that name
                key = key[0], key[1] + "'"
            runs.setdefault(key, []).append(record.report)
        return True

    logger = logging.getLogger("nssr_jax")
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
    if not runs:
        say("nothing to plot: no model was trained in epochs")
        return
    validated, panels = max(runs)[0], dict[str, dict[str, Any]]()
    for (has_metrics, label), reports in runs.items():
        epochs = [report.epoch for report in reports]
        if has_metrics == validated:
            panels.setdefault("loss", {})[label] = epochs, [report.loss for report in reports]
        if has_metrics:
            scores = [report.metrics["ndcg@100"] for report in reports]
            panels.setdefault("validation NDCG@100", {})[label] = epochs, scores
    nj.draw_lines(path, "Learning curves", "epoch", panels)
