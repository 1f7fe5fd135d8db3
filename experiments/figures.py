"""Line charts as PNG."""

from collections.abc import Mapping, Sequence
from pathlib import Path


def draw_lines(
    path: Path, lines: Mapping[str, tuple[Sequence[float], Sequence[float]]], title: str, x: str, y: str
) -> str:
    """Draw each `label: (xs, ys)`, and return the file's name."""
    from matplotlib.figure import Figure  # slow to import, and most targets draw nothing

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.subplots()
    for label, (xs, ys) in lines.items():
        style = "k*" if len(xs) == 1 else "o-" if len(xs) < 40 else "-"
        axes.plot(xs, ys, style, label=label, linewidth=1.2, markersize=10 if len(xs) == 1 else 4)
    axes.set_title(title, parse_math=False)
    axes.set(xlabel=x, ylabel=y)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    figure.savefig(path, dpi=110)
    return path.name
