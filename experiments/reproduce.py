"""`python -m experiments.reproduce TARGET`: the papers' tables and figures, ours beside theirs."""

from experiments import nssr_paper
from experiments.command import application

app = application({"table3": nssr_paper.table3, "tuning": nssr_paper.tuning})

if __name__ == "__main__":
    app(prog_name="python -m experiments.reproduce")
