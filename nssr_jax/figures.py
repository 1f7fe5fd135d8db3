"""Line charts."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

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
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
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
    return Path(path).name
