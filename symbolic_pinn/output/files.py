"""Writing files so that an interrupted write leaves the earlier file as it was."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from symbolic_pinn.errors import StorageError

StrPath = str | os.PathLike[str]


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


def write_text(path: StrPath, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def prepare_folder(folder: StrPath) -> None:
    """Makes the folder and proves that it takes a file, so that no work is done only to be lost."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(b"0")
    except OSError as error:
        raise _unwritable(folder, error) from None


def _unwritable(path: StrPath, error: OSError) -> StorageError:
    reason = "it is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror or error
    return StorageError(f"cannot write {path}: {reason}", fix="choose a folder that exists and can be written")
