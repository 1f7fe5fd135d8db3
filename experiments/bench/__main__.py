"""`python -m experiments.bench TARGET`."""

from experiments import live_records, streams
from experiments.bench import epoch, fitting, gpu, interfaces, race, reading, release, scale, serve, stream
from experiments.command import Target, application

app = application(
    {
        "epoch": Target(epoch.epoch, 3),
        "torch": Target(epoch.torch, 3),
        "baselines": Target(epoch.baselines, 3),
        "later-models": Target(epoch.later_models, 10),
        "race": Target(race.race, 120),
        "sizes": Target(epoch.sizes, 12, ",".join(epoch.UNTUNED)),
        "start-up": Target(scale.start_up, 1),
        "loss": Target(scale.loss, 1),
        "catalogue": Target(scale.catalogue, 3),
        "ten-million": Target(scale.ten_million, 3),
        "gpu-epoch": Target(gpu.epoch, 5),
        "gpu-large": Target(gpu.large, 60),
        "gpu-accuracy": Target(gpu.accuracy, 5),
        "gpu-catalogue": Target(gpu.catalogue, 3),
        "cores": Target(gpu.cores, 1),
        "default-fit": Target(fitting.default_fit, 5, ",".join(fitting.LOGS)),
        "features": Target(fitting.features, 1, fitting.FEATURED),
        "million-items": Target(fitting.million_items, 8),
        "interfaces": Target(interfaces.interfaces, 7),
        "release": Target(release.release, 5),
        "reading": Target(reading.reading, 8),
        "stream": Target(stream.stream, 4),
        "stream-scale": Target(stream.stream_scale, 3),
        "live": Target(live_records.latency, 3, streams.COMPARED),
        "serve": Target(serve.serve, 4, serve.DATASETS),
    }
)

if __name__ == "__main__":
    app(prog_name="python -m experiments.bench")
