"""The graph paper's event streams."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import nssr_jax as nj
from experiments import datasets

POSITIVE = "rating = 5"
NETFLIX_MIN_EVENTS = 10
NETFLIX_USERS = 10_000


@dataclass(frozen=True)
class Stream:
    """`windows` holds the r of the two strategies that have one."""

    data: datasets.Dataset
    events: list[tuple[str, str, int | None]]
    windows: dict[str, int]


def load(name: str) -> Stream:
    """`ml-1m`, `netflix`, `demo` or the path of any log."""
    windows = {"edge_weight_r": 3, "path_count_r": 5}
    if name == "ml-1m":
        log = nj.read_log(datasets.fetch(datasets.MOVIELENS), where=POSITIVE, progress=False)
        data = datasets.Dataset(name, "MovieLens-1M, ratings of 5", log)
    elif name == "netflix":
        data, windows = _netflix(), {"edge_weight_r": 7, "path_count_r": 13}
    elif name == "demo":
        data = datasets.load(name)
    else:
        data = datasets.Dataset("own-log", repr(Path(name).name), nj.read_log(datasets.own_log(name)))
    return Stream(data, list(data.log.events()), windows)


def _netflix() -> datasets.Dataset:
    folder = datasets.data_folder() / "netflix"
    parts = [folder / f"combined_data_{part}.txt" for part in range(1, 5)]
    if (folder / "training_set").is_dir():
        source = folder / "training_set"
    elif all(part.exists() for part in parts):
        source = folder / "combined_data_[1-4].txt"
    else:
        raise FileNotFoundError(
            f"the Netflix Prize data cannot be downloaded: put your copy's training_set folder, or all of "
            f"combined_data_1.txt to combined_data_4.txt, in {folder}"
        )
    log = nj.read_log(source, where=POSITIVE).filter(NETFLIX_MIN_EVENTS)
    chosen = np.random.default_rng(0).permutation(log.n_users)[:NETFLIX_USERS]
    log = log.where(np.isin(log.histories.owners(), chosen)).compact()
    return datasets.Dataset("netflix", "Netflix, ratings of 5", log)
