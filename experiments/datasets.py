"""The papers' datasets: where they are, how they are checked, and the settings used on each."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pooch

import nssr_jax as nj

DOWNLOAD_TIMEOUT = 10


@dataclass(frozen=True)
class Download:
    """A file at `path` under the data folder. With `archive_hash`, `url` is a zip with that path."""

    path: str
    sha256: str
    url: str
    archive_hash: str | None = None


MOVIELENS = Download(
    "ml-1m/ratings.dat",
    "506d64ca44484487c11dc2d9a28de5c54948213e6b96285e298afe28d6ea4e0f",
    "https://files.grouplens.org/datasets/movielens/ml-1m.zip",
    "md5:c4d9eecfca2ab87c1945afe126590906",
)
BEAUTY = Download(
    "amazon-beauty/Beauty.txt",
    "3cd3d56cee682f5118f22d0443d5d27116075c719ec83bfdfa3e45df33a95e12",
    "https://raw.githubusercontent.com/kang205/SASRec/e3738967fddab206d6eeb4fda433e7a7034dd8b1/data/Beauty.txt",
)
# Logs that only time things. They are not downloaded: a title, a path under the data folder, and settings.
LOCAL: dict[str, tuple[str, str, dict[str, Any]]] = {
    "online-retail": ("Online Retail", "other/online_retail.csv.gz", {}),
    "tokyo-stand-in": ("Tokyo stand-in", "foursquare/tky_dchl.tsv.gz", {"max_len": 100}),
}


@dataclass(frozen=True)
class Dataset:
    """`settings` go to every learned model, `schedule` to `fit`."""

    name: str
    title: str
    log: nj.Log
    settings: dict[str, Any] = field(default_factory=dict)
    schedule: dict[str, Any] = field(default_factory=lambda: {"epochs": 200, "validate_every": 5})

    def describe(self) -> str:
        log = self.log
        return f"{self.title}: {log.n_users:,} users, {log.n_items:,} items, {len(log):,} events."


def cache_folder() -> Path:
    return Path(pooch.os_cache("nssr-jax"))


def data_folder() -> Path:
    return Path(os.environ.get("NSSR_DATA") or cache_folder()).expanduser()


def fetch(download: Download) -> Path:
    """The checked file, from the data folder, else from the cache, else downloaded into the cache."""
    wanted, cached = data_folder() / download.path, cache_folder() / download.path
    path = wanted if wanted.exists() else cached
    if not path.exists():
        try:
            cached.parent.mkdir(parents=True, exist_ok=True)
            pooch.retrieve(
                download.url,
                download.archive_hash or download.sha256,
                fname=None if download.archive_hash else download.path,
                path=cache_folder(),
                downloader=pooch.HTTPDownloader(timeout=DOWNLOAD_TIMEOUT),
                processor=pooch.Unzip([download.path], extract_dir=".") if download.archive_hash else None,
            )
        except (OSError, ValueError) as error:
            raise FileNotFoundError(
                f"{wanted} is missing and the download failed ({type(error).__name__}): put there the file "
                f"{download.path} from {download.url}, or set NSSR_DATA, or try --dataset demo"
            ) from None
    if pooch.file_hash(str(path)) != download.sha256:
        raise ValueError(
            f"{path} is not the published file (its checksum differs): replace it from {download.url}, "
            "or pass it as --dataset to use it as a log of your own"
        )
    return path


def load(name: str) -> Dataset:
    """A named dataset or the path of any log, without its users and items of under five events."""
    if name == "ml-1m":
        return Dataset(name, "MovieLens-1M", nj.read_log(fetch(MOVIELENS), progress=False).filter(5))
    if name == "beauty":  # its publishers filtered it already
        log = nj.read_log(fetch(BEAUTY), progress=False)
        return Dataset(name, "Amazon Beauty", log, {"max_len": 50, "dropout": 0.5})
    if name == "beauty-5core":
        log = nj.read_log(data_folder() / "amazon-beauty/beauty_5core.tsv.gz", progress=False)
        return Dataset(name, "Amazon Beauty 5-core", log, {"max_len": 50, "dropout": 0.5})
    if name in LOCAL:
        title, path, settings = LOCAL[name]
        return Dataset(name, title, nj.read_log(data_folder() / path, progress=False).filter(5), settings)
    if name == "demo":
        schedule = {"epochs": 60, "validate_every": 5}
        return Dataset(name, "Demo log (synthetic)", nj.demo_log().filter(5), {"max_len": 50}, schedule)
    return Dataset("own-log", repr(Path(name).name), nj.read_log(own_log(name)).filter(5))


def own_log(name: str) -> str:
    if not Path(name).exists() and not set(name) & set("*?["):
        raise FileNotFoundError(f"{name!r} is neither a dataset of this target nor a file; try ml-1m or demo")
    return name
