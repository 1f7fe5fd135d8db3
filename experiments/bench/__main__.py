"""`python -m experiments.bench TARGET`."""

from experiments.bench.epoch import epoch
from experiments.bench.interfaces import interfaces
from experiments.bench.stream import stream, stream_scale
from experiments.command import application

app = application({"epoch": epoch, "interfaces": interfaces, "stream": stream, "stream-scale": stream_scale})

if __name__ == "__main__":
    app(prog_name="python -m experiments.bench")
