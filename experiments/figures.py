"""Line charts as PNG."""

from collections.abc import Mapping, Sequence
from pathlib import Path

Lines = Mapping[str, tuple[Sequence[float], Sequence[float]]]


def draw_lines(path: Path, title: str, x: str, panels: Mapping[str, Lines], logarithmic: bool = False) -> str:
    """Draw a panel of `label: (xs, ys)` for each y axis, and return the file's name."""
    from matplotlib.figure import Figure  # slow to import, and most targets draw nothing

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    for (y, lines), axes in zip(
        panels.items(), figure.subplots(1, len(panels), squeeze=False)[0], strict=True
    ):
        for label, (xs, ys) in lines.items():
            style = "*" if len(xs) == 1 else "o-" if len(xs) < 40 else "-"
            axes.plot(xs, ys, style, label=label, linewidth=1.2, markersize=12 if len(xs) == 1 else 4)
        scale = "log" if logarithmic else "linear"
        axes.set(xlabel=x, ylabel=y, xscale=scale, yscale=scale)
        axes.grid(alpha=0.3)
    figure.suptitle(title, parse_math=False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=110)
    return path.name
