"""`python -m experiments.bench TARGET`."""

from experiments.bench.epoch import epoch
from experiments.command import application

app = application({"epoch": epoch})

if __name__ == "__main__":
    app(prog_name="python -m experiments.bench")
