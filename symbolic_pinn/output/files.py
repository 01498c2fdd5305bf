"""Writing files so that an interrupted write leaves the earlier file as it was."""

import glob
import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from symbolic_pinn.errors import StorageError

if TYPE_CHECKING:  # `--help` must not wait for SymPy
    from symbolic_pinn.symbolic.model import Source

StrPath = str | os.PathLike[str]

MARK = "written by symbolic-pinn"  # in each file that a later run may replace
_MARKED_WITHIN = 2048
_PDF_TAIL = 1 << 17


@contextmanager
def replacing(path: StrPath, like: os.stat_result | None = None) -> Iterator[Path]:
    """Yields a scratch path beside `path`, which takes its place once the block has written all of it.

    The file keeps its permissions, or takes those of `like`.
    """
    target = Path(os.path.realpath(path))  # a link stays a link
    scratch = _scratch(target)
    try:
        if target.exists() and not target.is_file():
            raise StorageError(f"cannot write {path}: it is not a regular file", fix="give a file's name")
        like = like or (target.stat() if target.exists() else None)
        scratch.touch(0o600 if like else 0o666, exist_ok=False)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if like:
            _give_access(scratch, like)
        scratch.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        if os.path.lexists(scratch):
            scratch.unlink()


def _scratch(target: Path) -> Path:
    return target.with_name(f".{target.stem[:100]}.{secrets.token_hex(4)}.partial{target.suffix}")


def _give_access(path: Path, like: os.stat_result) -> None:
    mode = stat.S_IMODE(like.st_mode)
    if path.stat().st_gid != like.st_gid:
        try:
            os.chown(path, -1, like.st_gid)
        except PermissionError:  # the rights of one group must not pass to another
            mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # some network and memory-stick file systems have no modes
        path.chmod(mode)


def remove_scratch(path: Path) -> None:
    """Removes what a process that was killed while `replacing` this file left behind."""
    for scratch in path.parent.glob(f".{glob.escape(path.stem)}.{'[0-9a-f]' * 8}.partial{glob.escape(path.suffix)}"):
        scratch.unlink(missing_ok=True)


def write_bytes(path: StrPath, contents: bytes, like: os.stat_result | None = None) -> None:
    with replacing(path, like) as scratch:
        scratch.write_bytes(contents)


def prepare_folder(folder: StrPath) -> None:
    """Makes the folder and proves that it takes a file, so that no work is done only to be lost."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        probe = _scratch(Path(folder, "probe"))  # on Windows, `tempfile` tries name after name in a locked folder
        try:
            probe.write_bytes(b"0")
        finally:
            probe.unlink(missing_ok=True)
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


def refuse_input(path: StrPath, source: "Source") -> None:
    """Guards the problem's own file and its data. A saved solution knows them by name only, wherever they now lie."""
    mentioned = [source.file, source.options.get("data") or "", *re.findall(r'"([^"\n]*)"', source.text)]
    names = {re.split(r"[/\\]", name)[-1].casefold() for name in mentioned}
    names |= {name.partition("#")[0] for name in names}  # a workbook's sheet
    if os.path.exists(path) and not names.isdisjoint(p.name.casefold() for p in (Path(path), Path(path).resolve())):
        raise StorageError(f"{path} has the name of a file that the problem reads", fix="write to another name")


def writes_here() -> bool:
    """False in every process of a `torchrun` job but the first."""
    return os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ


def _unwritable(path: StrPath, error: OSError) -> StorageError:
    reason = "it is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror or error
    return StorageError(f"cannot write {path}: {reason}", fix="choose a folder that exists and can be written")
