"""Line charts."""

__lazy_modules__ = ["matplotlib", "matplotlib.figure"]

import os
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure

Lines = Mapping[str, tuple[Sequence[float], Sequence[float]]]


def draw_lines(
    path: str | os.PathLike[str],
    title: str,
    x: str,
    panels: Mapping[str, Lines],
    logarithmic: bool = False,
    ticks: Sequence[int] = (),
) -> str:
    """Draw a chart, and return its file's name.

    Args:
        path: Its extension gives the format.
        title: Of the whole figure.
        x: The name of that axis.
        panels: By the name of each y axis, its lines as `label: (xs, ys)`.
        logarithmic: Whether both axes are.
        ticks: The only places to mark on the x axis, which is then logarithmic.
    """

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    labels = dict.fromkeys(label for lines in panels.values() for label in lines)
    palette = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])  # the ten strong colours first
    colours, drawn = dict(zip(labels, cycle(palette))), {}
    for (y, lines), axes in zip(panels.items(), all_axes, strict=True):
        for label, (xs, ys) in lines.items():
            style = "*" if len(xs) == 1 else "o-" if len(xs) < 40 else "-"
            size, colour = 12 if len(xs) == 1 else 4, colours[label]
            (drawn[label],) = axes.plot(xs, ys, style, color=colour, linewidth=1.2, markersize=size)
        scale = "log" if logarithmic else "linear"
        axes.set(xlabel=x, ylabel=y, xscale=scale, yscale=scale)
        if ticks:
            axes.set_xscale("log")
            axes.minorticks_off()
            axes.set_xticks(ticks, map(str, ticks))
        axes.grid(alpha=0.3)
    figure.legend([*drawn.values()], [*drawn], loc="outside right center")
    figure.savefig(path, dpi=110)
    return Path(path).name
