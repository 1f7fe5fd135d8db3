"""`python -m experiments.bench TARGET`."""

from experiments.bench import epoch, interfaces, scale, stream
from experiments.command import application

app = application(
    {
        "epoch": epoch.epoch,
        "torch": epoch.torch,
        "sizes": epoch.sizes,
        "start-up": scale.start_up,
        "loss": scale.loss,
        "catalogue": scale.catalogue,
        "interfaces": interfaces.interfaces,
        "stream": stream.stream,
        "stream-scale": stream.stream_scale,
    }
)

if __name__ == "__main__":
    app(prog_name="python -m experiments.bench")
