"""Write under a temporary name, then rename: no reader ever sees half an output."""

import glob
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_TOKEN_DIGITS = 8
# What a killed writer leaves behind.
LEFTOVERS = ".*.partial"


def _temporary_name(path: Path) -> Path:
    """Each writer has its own, so that two never mix their output, even where files cannot be locked."""
    return path.with_name(f".{path.name}.{os.urandom(_TOKEN_DIGITS // 2).hex()}.partial")


def final_path(temporary: Path) -> Path:
    return temporary.with_name(temporary.name[1:].rsplit(".", 2)[0])


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def remove_whole(path: Path) -> None:
    """If this is cut short, what is left has a temporary name and cannot pass for a result."""
    if path.exists():
        remove(path.rename(_temporary_name(path)))


def _flush(file: Path) -> None:
    """Else a crash could leave the final name on an empty file, and NFS could hide a full disk."""
    with file.open("rb+") as content:
        os.fsync(content.fileno())


@contextmanager
def scratch_path(path: Path) -> Iterator[Path]:
    """A free name beside `path`. Whatever has that name afterwards, or was left by a killed writer, goes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.{'?' * _TOKEN_DIGITS}.partial"):
        remove(leftover)
    scratch = _temporary_name(path)
    try:
        yield scratch
    finally:
        remove(scratch)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    with scratch_path(path) as partial:
        yield partial
        _flush(partial)
        os.replace(partial, path)


@contextmanager
def atomic_folder(path: Path, make_room: Callable[[Path], None] = remove_whole) -> Iterator[Path]:
    """`make_room` takes the old folder away, once the new one is whole."""
    with scratch_path(path) as partial:
        partial.mkdir()
        yield partial
        for file in partial.rglob("*"):
            if file.is_file() and os.access(file, os.W_OK):
                _flush(file)
        make_room(path)
        os.replace(partial, path)
