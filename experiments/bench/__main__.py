"""`python -m experiments.bench TARGET`."""

from experiments.bench import epoch, interfaces, scale, stream
from experiments.command import Target, application

app = application(
    {
        "epoch": Target(epoch.epoch, 3),
        "torch": Target(epoch.torch, 3),
        "baselines": Target(epoch.baselines, 4),
        "sizes": Target(epoch.sizes, 12),
        "start-up": Target(scale.start_up, 1),
        "loss": Target(scale.loss, 1),
        "catalogue": Target(scale.catalogue, 3),
        "interfaces": Target(interfaces.interfaces, 3),
        "stream": Target(stream.stream, 3),
        "stream-scale": Target(stream.stream_scale, 3),
    }
)

if __name__ == "__main__":
    app(prog_name="python -m experiments.bench")
