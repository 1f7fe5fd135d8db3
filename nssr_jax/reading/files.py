"""From a path, glob or folder to plain files, and from their bytes to text."""

import bz2
import codecs
import glob
import gzip
import io
import json
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from nssr_jax.reading.sql import Workspace

NOT_DATA = re.compile(
    r"(^|/)([._~]|(licen[sc]e|changelog|citation|manifest|(md5|sha\d+)sums?)(\.txt)?$)|readme[^/]*$"
    r"|\.(md|rst|pdf|html?|docx?|png|jpe?g|py|sh|ipynb|ya?ml|crc|md5|sha\d+|ini)$",
    re.IGNORECASE,
)
MAX_LINE = 1_000_000
COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError)


class File(NamedTuple):
    label: str
    path: Path
    partitions: dict[str, str]

    def start(self) -> bytes:
        with self.path.open("rb") as source:
            return source.read(4096)


def find_files(source: str) -> list[File]:
    root = Path(source).expanduser()
    if root.exists() and not root.is_dir():
        return [File(str(root), root, _partitions(root, root))]
    if root.is_dir() and source:
        found = [path for path in root.rglob("*") if not NOT_DATA.search(path.relative_to(root).as_posix())]
    else:
        found = [Path(name) for name in glob.glob(str(root), recursive=True)]  # noqa: PTH207 (may be absolute)
        found = [path for path in found if not NOT_DATA.search(path.name)] or found
    if not (found := [path for path in found if path.is_file() and path.stat().st_size]):
        raise FileNotFoundError(f"there is no file with data at {source!r}")
    # part2 comes before part10, since file order may be the order of events.
    found.sort(key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)))
    return [File(str(path), path, _partitions(path, root)) for path in found]


def unpack(file: File, space: Workspace) -> File:
    """The file itself, or what is compressed in it, or the table in its archive."""
    try:
        with file.path.open("rb") as packed:
            source = decompressed(packed)
            if source is not packed or not file.path.is_file():  # a named pipe can be read only once
                file = _copied(source, file, space)
        if file.start().startswith(b"PK\3\4"):
            with zipfile.ZipFile(file.path) as archive:
                if not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # not a workbook
                    return unpack(_copied(archive.open(_only_table(archive, file.label)), file, space), space)
    except (*DAMAGE, zipfile.BadZipFile, RuntimeError) as error:
        raise ValueError(f"{file.label} is damaged or locked: {error}") from None
    except OSError as error:  # which is also how bzip2 tells of damage
        raise OSError(f"{file.label} cannot be read: {error.strerror or error}") from None
    return file


def _partitions(path: Path, root: Path) -> dict[str, str]:
    """The `key=value` folders below the one that was named; for Parquet, all in the path."""
    fixed = next((n for n, part in enumerate(root.parts) if part != path.parts[n]), len(root.parts))
    folders = [part.partition("=") for part in path.parts[0 if path.suffix == ".parquet" else fixed : -1]]
    return {key: unquote(value) for key, _, value in folders if key and value}


def _copied(source: Any, file: File, space: Workspace) -> File:
    with (path := space.new_file()).open("wb") as out:
        shutil.copyfileobj(source, out)
    return file._replace(path=path)


def _only_table(archive: zipfile.ZipFile, label: str) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/") and not NOT_DATA.search(name)]
    if len(names) != 1:
        raise ValueError(f"{label} holds {len(names)} tables, not one: unzip it, and choose from {names[:9]}")
    return names[0]


def decompressed(source: Any) -> Any:
    """A buffered binary stream, unpacked if it is compressed."""
    start = source.peek(8)
    return next((unpack(source) for mark, unpack in COMPRESSIONS.items() if start.startswith(mark)), source)


def decode(source: Any, encoding: str | None) -> io.TextIOWrapper:
    """Text from a buffered binary stream. Undecodable bytes become U+FFFD, which no id may hold."""
    try:
        text = io.TextIOWrapper(source, encoding or json.detect_encoding(source.peek(4)), errors="replace")
        codecs.getincrementaldecoder(text.encoding)("replace").decode(source.peek(4))  # UTF-16 needs its mark
    except LookupError:
        raise ValueError(f"there is no text encoding called {encoding!r}") from None
    except UnicodeError:
        raise ValueError(
            f"the text is not {encoding}: leave out --encoding (encoding=), or name another"
        ) from None
    return text


def chunks(path: Path, label: str, encoding: str | None) -> Iterator[str]:
    """The file's text, a run of whole lines at a time."""
    with path.open("rb") as source, decode(decompressed(source), encoding) as text:
        while chunk := text.read(MAX_LINE):
            rest = text.readline(MAX_LINE + 2)
            if len(chunk) - chunk.rfind("\n") - 1 + len(rest.rstrip("\n")) > MAX_LINE:
                raise ValueError(f"{label} has a line of over {MAX_LINE:,} characters, which is the limit")
            yield (chunk + rest).removesuffix("\n") + "\n"


def clean_lines(path: Path, encoding: str | None, untidy: Callable[[bytes], bool]) -> int | None:
    """The number of lines, if DuckDB can read the file as it is: UTF-8, one line end, no blank lines."""
    lines = 0
    with path.open("rb") as file:
        if not codecs.lookup(encoding or json.detect_encoding(file.peek(4))).name.startswith("utf-8"):
            return None
        end = b"\r\n" if b"\r" in file.peek() else b"\n"
        while block := file.read(2**18) + file.readline():
            block = (block if file.peek() else block.rstrip(b"\r\n") + end).removeprefix(codecs.BOM_UTF8)
            data = np.frombuffer(block, np.uint8)
            ends = np.flatnonzero(data == 10)
            indented = min(data[0], data[ends[:-1] + 1].min(initial=255)) <= 32
            if (
                (indented and not all(map(bytes.strip, block.splitlines())))
                or (b"\r" in block and np.count_nonzero(data == 13)) != len(ends) * (len(end) - 1)
                or (len(end) > 1 and (data[ends - 1] != 13).any())
                or not (block.isascii() or "\ufffd" not in block.decode(errors="replace"))
                or untidy(block)
            ):
                return None
            lines += len(ends)
    return lines
