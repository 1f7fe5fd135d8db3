"""`python -m experiments.reproduce TARGET`: the papers' tables and figures, ours beside theirs."""

from experiments import graph_paper, nssr_paper
from experiments.command import application

app = application(
    {
        "table3": nssr_paper.table3,
        "tuning": nssr_paper.tuning,
        "stream-table2": graph_paper.table2,
        "stream-table3": graph_paper.table3,
        "stream-figure2": graph_paper.figure2,
        "stream-figure3": graph_paper.figure3,
        "stream-tuning": graph_paper.tuning,
        "stream-variants": graph_paper.variants,
    }
)

if __name__ == "__main__":
    app(prog_name="python -m experiments.reproduce")
