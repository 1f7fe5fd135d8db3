"""Line charts and heat maps as PNG."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Lines = Mapping[str, tuple[Sequence[float], Sequence[float]]]


def draw_lines(
    path: Path,
    title: str,
    x: str,
    panels: Mapping[str, Lines],
    logarithmic: bool = False,
    ticks: Sequence[int] = (),
) -> str:
    """Draw a panel of `label: (xs, ys)` for each y axis, and return the file's name.

    `ticks` are the only places marked on the x axis, which is then logarithmic.
    """
    figure, all_axes = _figure(title, len(panels))
    for (y, lines), axes in zip(panels.items(), all_axes, strict=True):
        for label, (xs, ys) in lines.items():
            style = "*" if len(xs) == 1 else "o-" if len(xs) < 40 else "-"
            axes.plot(xs, ys, style, label=label, linewidth=1.2, markersize=12 if len(xs) == 1 else 4)
        scale = "log" if logarithmic else "linear"
        axes.set(xlabel=x, ylabel=y, xscale=scale, yscale=scale)
        if ticks:
            axes.set_xscale("log")
            axes.minorticks_off()
            axes.set_xticks(ticks, map(str, ticks))
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=110)
    return path.name


def draw_grids(path: Path, title: str, x: str, y: str, grids: Mapping[str, np.ndarray]) -> str:
    """Draw square grids of shares, numbered from 1, and return the file's name."""
    figure, all_axes = _figure(title, len(grids))
    for (label, grid), axes in zip(grids.items(), all_axes, strict=True):
        edge, ticks = len(grid) + 0.5, [1, *range(5, len(grid) + 1, 5)]
        # A root scale, or the first rows, which have few cells to share among, would drown the rest.
        image = axes.imshow(grid**0.5, cmap="YlGn", vmin=0, vmax=1, extent=(0.5, edge, edge, 0.5))
        axes.set(title=label, xlabel=x, ylabel=y, xticks=ticks, yticks=ticks)
    shares = np.array([0, 0.01, 0.05, 0.2, 0.5, 1])
    figure.colorbar(image, ax=all_axes).set_ticks(shares**0.5, labels=map("{:.0%}".format, shares))
    figure.savefig(path, dpi=110)
    return path.name


def _figure(title: str, panels: int) -> tuple[Any, Any]:
    from matplotlib.figure import Figure  # slow to import, and most targets draw nothing

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    return figure, figure.subplots(1, panels, squeeze=False)[0]
