"""Writing files so that an interrupted write leaves the earlier file as it was."""

import glob
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from symbolic_pinn.errors import StorageError

StrPath = str | os.PathLike[str]

MARK = "written by symbolic-pinn"  # in each file that a later run may replace
_MARKED_WITHIN = 2048
_PDF_TAIL = 1 << 17


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yields a scratch path beside `path`, which takes its place once the block has written all of it."""
    target = Path(os.path.realpath(path))  # a link stays a link
    scratch = target.with_name(f".{target.stem[:100]}.{secrets.token_hex(4)}.partial{target.suffix}")
    try:
        if target.exists() and not target.is_file():
            raise StorageError(f"cannot write {path}: it is not a regular file", fix="give a file's name")
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        if os.path.lexists(scratch):
            scratch.unlink()


def remove_scratch(path: Path) -> None:
    """Removes what a process that was killed while `replacing` this file left behind."""
    for scratch in path.parent.glob(f".{glob.escape(path.stem)}.{'[0-9a-f]' * 8}.partial{glob.escape(path.suffix)}"):
        scratch.unlink(missing_ok=True)


def write_bytes(path: StrPath, contents: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(contents)


def prepare_folder(folder: StrPath) -> None:
    """Makes the folder and proves that it takes a file, so that no work is done only to be lost."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(b"0")
    except OSError as error:
        raise _unwritable(folder, error) from None


def is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            if path.suffix == ".pdf":  # which keeps its metadata at the end, before an index of its parts
                file.seek(max(0, path.stat().st_size - _PDF_TAIL))
                return MARK.encode() in file.read()
            return MARK.encode() in file.read(_MARKED_WITHIN)
    except OSError:
        return False


def refuse_foreign(path: Path) -> None:
    """Guards a file whose name the program chose, or that it will write over again and again."""
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise StorageError(
            f"{path} is in the way: symbolic-pinn did not write it, and will not replace it",
            fix="move it, or write somewhere else",
        )


def writes_here() -> bool:
    """False in every process of a `torchrun` job but the first."""
    return os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ


def _unwritable(path: StrPath, error: OSError) -> StorageError:
    reason = "it is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror or error
    return StorageError(f"cannot write {path}: {reason}", fix="choose a folder that exists and can be written")
