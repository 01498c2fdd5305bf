"""Local files as bytes and as text."""

import io
import os
import re
import zipfile
from pathlib import Path

import chardet

from symbolic_pinn.errors import DataError, LimitError

MAX_BYTES = 256 * 2**20

# Those that the manual promises. Single-byte code pages cannot be told apart from a header's few accented letters.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    path = Path(path)
    if re.search(r"(^|[/\\])(https?|ftp|s3|gs|file):[/\\]", str(path)):
        raise DataError(
            f"{path.name} is given as a URL, and URLs are never opened", fix="download it and give its path"
        )
    try:
        if not path.is_file():  # also keeps out pipes and devices, which may never end
            raise DataError(
                f"{path} is not a file" if path.exists() else f"there is no file {path}",
                fix="check the path; a data file's path is relative to the problem file",
            )
        check_size(path.name, path.stat().st_size)
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise DataError(f"{path} cannot be read: {getattr(error, 'strerror', error)}") from None


def read_archive(path: Path) -> io.BytesIO:
    """A zip file's bytes, once its contents are known to be within the size limit."""
    stream = io.BytesIO(read_bytes(path))
    with zipfile.ZipFile(stream) as archive:
        check_size(path.name, sum(member.file_size for member in archive.infolist()))
    stream.seek(0)
    return stream


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise LimitError(
            f"{name} is too large: {size / 2**20:.0f} MiB, where the limit is {MAX_BYTES // 2**20} MiB",
            fix="keep only the rows and columns that the problem needs",
        )


def read_text(path: str | os.PathLike[str]) -> str:
    """A file's text, without a byte-order mark and with "\\n" ending its lines."""
    raw = read_bytes(path)
    # Loading the detector's models takes longer than compiling and solving a small problem.
    plain = b"\0" not in raw and raw.decode(errors="replace").encode() == raw
    encoding = (
        "utf-8-sig" if plain else chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=MAX_BYTES)["encoding"]
    )
    if encoding is None:
        raise DataError(f"{Path(path).name} is not a text file", fix="save it as UTF-8 text")
    text = io.TextIOWrapper(io.BytesIO(raw), encoding, errors="replace").read()
    if "\0" in text:
        place = f"{Path(path).name}, line {text.count(chr(10), 0, text.index(chr(0))) + 1}"
        raise DataError(f"{place} holds a NUL byte, as after a power cut", fix="remove it, or save the file as text")
    return text
