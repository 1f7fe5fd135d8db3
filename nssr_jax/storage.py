"""Models and checkpoints on disk: a JSON manifest that names a file of arrays.

New arrays get a new file and are read back. Replacing the manifest is then the single step that makes them
count, so a kill or a full disk leaves what was there before.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

import streamgraph as sg

VERSION = 2
OURS = re.compile(r"\.?nssr-[a-z]+(-[0-9a-f]{16}(\.npz|\.orbax.*|[.\d]+npy)?|\.json(\..*unfinished)?|\.lock)")

Arrays = dict[str, np.ndarray]


def require_ours(folder: Path) -> None:
    """Refuse a path that holds other things and nothing of ours."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file; a model needs a folder")
    names = [entry.name for entry in folder.iterdir()] if folder.exists() else []
    if names and not any(map(OURS.fullmatch, names)):
        raise FileExistsError(
            f"{folder} is not empty and holds no model, so it is left alone; choose another folder"
        )


def manifest_path(folder: Path, kind: str) -> Path:
    return folder / f"nssr-{kind}.json"


def write(
    folder: Path, kind: str, facts: dict[str, Any], arrays: dict[str, Any], shards: Sequence[str] = ()
) -> None:
    """`shards` are new files in the folder that belong with these arrays."""
    require_ours(folder)
    arrays = {name: np.asarray(array) for name, array in arrays.items()}
    if objects := [name for name, array in arrays.items() if array.dtype.hasobject]:
        raise TypeError(f"{objects[0]} cannot be saved: it is not an array of numbers")
    place = f"nssr-{kind}-{secrets.token_hex(8)}.npz"
    facts, files = json.loads(json.dumps(facts, default=np.generic.item)), [place, *shards]
    manifest: dict[str, Any] = {"version": VERSION, "files": files, "facts": facts}
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "nssr-write.lock"):
        try:
            with (folder / place).open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)
                file.flush()
                os.fsync(file.fileno())
            _require_same(folder / place, arrays)
            manifest["sha256"] = _digest(manifest, folder)
            with sg.replacing(manifest_path(folder, kind)) as unfinished:
                unfinished.write_text(json.dumps(manifest))
        except (OSError, ValueError) as error:
            _remove_arrays(folder, files.__contains__)
            raise OSError(f"could not save to {folder}; what it held is intact: {error}") from None
        _remove_arrays(folder, lambda name: name.startswith(f"nssr-{kind}-") and name not in files)


def read(folder: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    """The facts and the arrays. It takes no lock, so the folder can be read-only."""
    path = manifest_path(folder, kind)
    if not path.is_file():
        raise FileNotFoundError(f"there is no saved {kind} in {folder}")
    while True:
        text = path.read_bytes()
        try:
            if (manifest := json.loads(text))["version"] > VERSION:
                break
            if manifest.pop("sha256") != _digest(manifest, folder):
                raise ValueError("the checksum differs")
            if manifest["version"] == 1:
                return _from_format_1(manifest, folder)
            with np.load(folder / manifest["files"][0]) as arrays:
                return manifest["facts"], dict(arrays)
        except (PermissionError, MemoryError):
            raise
        except Exception as error:  # unreadable files have no one kind of error
            if path.read_bytes() == text:  # else a save has just replaced these arrays: read the new ones
                raise ValueError(
                    f"the {kind} in {folder} is damaged: restore it from a copy, or train again"
                ) from error
    raise ValueError(
        f"the {kind} in {folder} has format {manifest['version']}, newer than this release's {VERSION}: "
        "upgrade nssr-jax"
    )


def remove(folder: Path, kind: str) -> None:
    manifest_path(folder, kind).unlink(missing_ok=True)
    if folder.is_dir():
        _remove_arrays(folder, lambda name: name.startswith(f"nssr-{kind}-"))


def _from_format_1(manifest: dict[str, Any], folder: Path) -> tuple[dict[str, Any], Arrays]:
    """Its arrays are Orbax's, its matrices are [outputs, inputs], and its layers have other names."""
    import jax
    import orbax.checkpoint as ocp  # slow to import

    alone = ocp.options.MultiprocessingOptions(jax.process_index(), {jax.process_index()})
    reader = ocp.Checkpointer(
        ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )
    with tempfile.TemporaryDirectory() as scratch:  # Orbax misreads some characters in a path
        copy = shutil.copytree(
            folder / manifest["arrays"], Path(scratch, "arrays"), copy_function=shutil.copyfile
        )
        stored = reader.restore(copy)
    stored |= {name: np.empty(shape, dtype) for name, (dtype, shape) in manifest["empty_arrays"].items()}
    arrays = {}
    for name, array in stored.items():
        name = re.sub(r"\.block(\d+)\.", r".\1.", name)
        name = re.sub(r"\.height(\d+)\.", lambda height: f".{int(height[1]) - 1}.", name)
        name = name.replace("encoder.extra_bias", "repeats.bias").replace("encoder.extra", "repeats.kernel")
        arrays[re.sub(r"\.weight$", ".kernel", name)] = array.T if name.endswith(".weight") else array
    run = manifest["facts"].get("run", {})
    if run.get("warm_start"):  # its digest covered random rows that are now drawn otherwise
        run["warm_start"] = True
    return manifest["facts"], arrays


def _require_same(path: Path, arrays: Arrays) -> None:
    with np.load(path) as written:
        for name, array in arrays.items():
            if written[name].dtype != array.dtype or written[name].tobytes() != array.tobytes():
                raise ValueError(f"{name} did not read back as it was written")


def _remove_arrays(folder: Path, chosen: Callable[[str], bool]) -> None:
    for entry in folder.iterdir():
        if OURS.fullmatch(entry.name) and chosen(entry.name):
            shutil.rmtree(entry, ignore_errors=True) if entry.is_dir() else entry.unlink(missing_ok=True)


def _digest(manifest: dict[str, Any], folder: Path) -> str:
    """Of a manifest and the files that it lists."""
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode())
    for name in manifest["files"]:
        with (folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
