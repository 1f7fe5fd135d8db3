"""The papers' datasets: where they are, how they are checked, and the settings used on each."""

import gzip
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pooch

import nssr_jax as nj
import streamgraph as sg
from experiments.nssr_paper.published import STATISTICS

DOWNLOAD_TIMEOUT = 10


@dataclass(frozen=True)
class Download:
    """A file at `path` under the data folder. A .zip at `url` holds that path; a .gz unpacks to it.

    `check` is that file's SHA-256 or, where none is known, its numbers of events, users and items.
    """

    path: str
    check: str | tuple[int, int, int]
    url: str

    def is_at(self, path: Path) -> bool:
        if not path.exists():
            return False
        if isinstance(self.check, str):
            return pooch.file_hash(str(path)) == self.check
        try:
            log = nj.read_log(path, progress=False)
        except ValueError:
            return False
        return (len(log), log.n_users, log.n_items) == self.check

    def checked(self, path: Path) -> Path:
        if not self.is_at(path):
            reason = "its checksum differs" if isinstance(self.check, str) else "its counts differ"
            raise ValueError(
                f"{path} is not the published file ({reason}): replace it from {self.url}, "
                "or pass it as --dataset to use it as a log of your own"
            )
        return path


MOVIELENS = Download(
    "ml-1m/ratings.dat",
    "506d64ca44484487c11dc2d9a28de5c54948213e6b96285e298afe28d6ea4e0f",
    "https://files.grouplens.org/datasets/movielens/ml-1m.zip",
)
MOVIES = replace(
    MOVIELENS,
    path="ml-1m/movies.dat",
    check="0140fc2356357c1a851d0f52e893a1e4d3696df632c4141cea8d5bc3d621f0b9",
)
BEAUTY = Download(
    "amazon-beauty/Beauty.txt",
    "3cd3d56cee682f5118f22d0443d5d27116075c719ec83bfdfa3e45df33a95e12",
    "https://raw.githubusercontent.com/kang205/SASRec/e3738967fddab206d6eeb4fda433e7a7034dd8b1/data/Beauty.txt",
)
BEAUTY_5CORE = Download(
    "amazon-beauty/reviews_Beauty_5.json",
    (198_502, 22_363, 12_101),
    "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_Beauty_5.json.gz",
)
BEAUTY_5CORE_TABLE = "amazon-beauty/beauty_5core.tsv.gz"  # its users, items and times alone
TOKYO = Download(
    "dataset_tsmc2014/dataset_TSMC2014_TKY.txt",
    "85542c605ce708d8584637756590383a84e9bbdb71342d0d8e78858ba2a0e5c8",
    "http://www-public.imtbs-tsp.eu/~zhang_da/pub/dataset_tsmc2014.zip",
)
BEAUTY_SETTINGS = {"max_len": 50, "dropout": 0.5, "batch_size": 512}
# Logs that are not downloaded: a title, a path under the data folder, and settings.
LOCAL: dict[str, tuple[str, str, dict[str, Any]]] = {
    "online-retail": ("Online Retail", "other/online_retail.csv.gz", {}),
    "tokyo-stand-in": ("Tokyo stand-in", "foursquare/tky_dchl.tsv.gz", {"max_len": 100}),
    "ml-100k": ("MovieLens-100K", "other/ml-100k.data.gz", {}),
    "ta-feng": ("Ta-Feng", "other/tafeng.csv.gz", {}),
    "retailrocket": ("RetailRocket (an extract)", "typed/retailrocket.csv.gz", {}),
    "taobao": ("Taobao (an extract)", "typed/taobao.csv.gz", {}),
    "toys-5core": ("Amazon Toys 5-core", "amazon-toys/toys_5core.csv.gz", BEAUTY_SETTINGS),
}
DIGINETICA = "sessions/diginetica.csv.gz"
ITEM_TABLES = {"beauty-5core": "amazon-beauty/items.csv.gz", "toys-5core": "amazon-toys/items.csv.gz"}
RETAIL_CHARGES = ("POST", "DOT", "M", "C2", "BANK CHARGES")  # postage and the like, which are no products


@dataclass(frozen=True)
class Dataset:
    """`settings` go to every learned model, `schedule` to `fit`. `published` counts users and items."""

    name: str
    title: str
    log: nj.Log
    settings: dict[str, Any] = field(default_factory=dict)
    schedule: dict[str, Any] = field(default_factory=lambda: {"epochs": 200, "validate_every": 5})
    published: tuple[int, int] | None = None
    test_sessions: tuple[str, ...] = ()

    def describe(self) -> str:
        log = self.log
        ours = f"{self.title}: {log.n_users:,} users, {log.n_items:,} items, {len(log):,} events."
        if self.published in (None, (log.n_users, log.n_items)):
            return ours
        return ours + " This differs from the published {:,} users and {:,} items.".format(
            *self.published or ()
        )

    def shortened(self, epochs: int) -> "Dataset":
        return replace(self, schedule={"epochs": epochs, "validate_every": 10})

    @cached_property
    def fingerprint(self) -> str:
        return self.log.fingerprint()


def cache_folder() -> Path:
    return Path(pooch.os_cache("nssr-jax"))


def data_folder() -> Path:
    return Path(os.environ.get("NSSR_DATA") or cache_folder()).expanduser()


def fetch(download: Download) -> Path:
    """The checked file from the data folder, else from the cache, where a bad one is downloaded again."""
    wanted, cached = data_folder() / download.path, cache_folder() / download.path
    if wanted != cached and wanted.exists():
        return download.checked(wanted)
    if not download.is_at(cached):
        try:
            _download(download, cached)
        except (OSError, ValueError, EOFError, KeyError, zlib.error, zipfile.BadZipFile) as error:
            state = "is not the published file" if wanted.exists() else "is missing"
            raise FileNotFoundError(
                f"{wanted} {state} and the download failed ({type(error).__name__}): put there the file "
                f"{download.path} from {download.url}, or set NSSR_DATA, or try --dataset demo"
            ) from None
    return cached


def _download(download: Download, target: Path) -> None:
    """Only a file that has passed its check reaches `target`, and nothing else is kept."""
    with tempfile.TemporaryDirectory() as folder:
        received, unpacked = Path(folder, "received"), Path(folder, target.name)
        pooch.HTTPDownloader(timeout=DOWNLOAD_TIMEOUT)(download.url, str(received), None)
        if download.url.endswith(".zip"):
            with zipfile.ZipFile(received) as archive:
                unpacked.write_bytes(archive.read(download.path))
        elif download.url.endswith(".gz"):
            unpacked.write_bytes(gzip.decompress(received.read_bytes()))
        else:
            received.rename(unpacked)
        download.checked(unpacked)
        with sg.replacing(target) as unfinished:
            shutil.copyfile(unpacked, unfinished)
    print(f"downloaded {download.url} to {target}", file=sys.stderr)


def load(name: str) -> Dataset:
    """A named dataset or the path of any log, without its users and items of under five events.

    "+items" after a name adds its table of items.
    """
    if name.endswith("+items") and (base := name.removesuffix("+items")) in ("ml-1m", *ITEM_TABLES):
        return _with_items(load(base))
    if name == "diginetica":  # its publishers filtered and split it already
        log, test = (
            nj.read_log(data_folder() / DIGINETICA, user="session", where=where, progress=False)
            for where in (None, "split = test")
        )
        return Dataset(name, "Diginetica", log, test_sessions=tuple(test.user_ids))
    paper = STATISTICS.get(name)
    counts = (int(paper["users"]), int(paper["items"])) if paper else None
    if name == "ml-1m":
        log = nj.read_log(fetch(MOVIELENS), progress=False).filter(5)
        return Dataset(name, "MovieLens-1M", log, published=counts)
    if name == "beauty":  # its publishers filtered it already
        log = nj.read_log(fetch(BEAUTY), progress=False)
        return Dataset(name, "Amazon Beauty", log, BEAUTY_SETTINGS, published=counts)
    if name == "beauty-5core":
        table = data_folder() / BEAUTY_5CORE_TABLE
        source = BEAUTY_5CORE.checked(table) if table.exists() else fetch(BEAUTY_5CORE)
        return Dataset(name, "Amazon Beauty 5-core", nj.read_log(source, progress=False), BEAUTY_SETTINGS)
    if name == "foursquare-tky":
        log = latest_visits(nj.read_log(fetch(TOKYO), progress=False)).filter(5, iterate=True)
        return Dataset(name, "Foursquare Tokyo", log, {"max_len": 100}, published=counts)
    if name in LOCAL:
        title, path, settings = LOCAL[name]
        return Dataset(name, title, nj.read_log(data_folder() / path, progress=False).filter(5), settings)
    if name == "demo":
        schedule = {"epochs": 60, "validate_every": 5}
        return Dataset(name, "Demo log (synthetic)", nj.demo_log().filter(5), {"max_len": 50}, schedule)
    return Dataset("own-log", repr(Path(name).name), nj.read_log(own_log(name)).filter(5))


def _with_items(dataset: Dataset) -> Dataset:
    if dataset.name == "ml-1m":
        items = nj.read_items(fetch(MOVIES), encoding="latin-1")
    else:
        items = nj.read_items(data_folder() / ITEM_TABLES[dataset.name])
    title = f"{dataset.title}, with its table of items"
    return replace(dataset, name=f"{dataset.name}+items", title=title, log=dataset.log.with_items(items))


def whole(name: str, **options: Any) -> Dataset:
    """Likewise, with rare users and items, as a shop has them; Online Retail has only sales of products."""
    if name == "ml-1m":
        return Dataset(name, "MovieLens-1M", nj.read_log(fetch(MOVIELENS), progress=False))
    if name in LOCAL:
        title, path, _ = LOCAL[name]
        if name == "online-retail":
            title, options = (
                f"{title}, without returns and charges",
                {"where": "Quantity > 0", "drop_items": RETAIL_CHARGES},
            )
        return Dataset(name, title, nj.read_log(data_folder() / path, progress=False, **options))
    if name in ("beauty", "beauty-5core", "foursquare-tky", "demo"):
        return load(name)
    return Dataset("own-log", repr(Path(name).name), nj.read_log(own_log(name), **options))


def names(listed: str) -> list[str]:
    """Datasets separated by commas, unless that is one file's name."""
    return [listed] if Path(listed).exists() else listed.split(",")


def load_all(listed: str) -> list[Dataset]:
    return [load(name) for name in names(listed)]


def latest_visits(log: nj.Log) -> nj.Log:
    """Only the last event of each user with each item."""
    pairs = log.histories.owners().astype(np.int64) * log.n_items + log.histories.values
    keep = np.zeros(len(log), bool)
    keep[len(log) - 1 - np.unique(pairs[::-1], return_index=True)[1]] = True
    return log.where(keep)


def own_log(name: str) -> str:
    if not Path(name).exists() and not set(name) & set("*?["):
        raise FileNotFoundError(f"{name!r} is neither a dataset of this target nor a file; try ml-1m or demo")
    return name
