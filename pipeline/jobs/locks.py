"""Locks that end with their process, so that no kill leaves a stale one.

filelock would fall back to marker files, which do go stale, on a file system without locks.
"""

import errno
import os
import socket
import sys
from pathlib import Path
from typing import Self

from pipeline.errors import PipelineError
from pipeline.locations import LOCKS


class Lock:
    """Where the file system has no locks, it is always free, and `enforced` turns false."""

    def __init__(self, path: Path) -> None:
        self._path, self.enforced = path, sys.platform != "win32"
        self._descriptor: int | None = None

    def acquire(self, wait: bool = False) -> bool:
        if self._descriptor is not None or not self.enforced:
            return True
        import fcntl

        self._path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            os.close(descriptor)
            self.enforced = error.errno in (errno.EAGAIN, errno.EACCES)
            return not self.enforced
        self._descriptor = descriptor
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def is_taken(self) -> bool:
        """By another holder."""
        if self._descriptor is not None:
            return False
        free = self.acquire()
        self.release()
        return not free

    def __enter__(self) -> Self:
        self.acquire(wait=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


def artifact_lock(folder: Path) -> Lock:
    """Held by the job that builds an artifact."""
    return Lock(folder.parent.parent / LOCKS / folder.name)


class RunLock(Lock):
    """Held by the one command that may change a results folder."""

    def __init__(self, results: Path) -> None:
        super().__init__(results.absolute() / LOCKS / "run")

    def sign(self) -> None:
        """Note who holds it, and by the file's time, since when."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(f"process {os.getpid()} on {socket.gethostname()}")

    def signed_at(self) -> float | None:
        return self._path.stat().st_mtime if self._path.exists() else None

    def refusal(self) -> PipelineError:
        return PipelineError(
            f"another run ({self._path.read_text().strip()}) is using {self._path.parent.parent}. Nothing "
            "was changed. Wait for it or stop it, or work in another folder with --directory."
        )
