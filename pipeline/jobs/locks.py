"""Locks that end with their process, so that no kill leaves a stale one."""

import os
import socket
import sys
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from pipeline.errors import PipelineError
from pipeline.locations import LOCKS


class Lock:
    """Where the file system has no locks, it is always free, and `enforced` turns false."""

    def __init__(self, path: Path) -> None:
        # On Windows a lock would keep its holder from signing the file.
        self._path, self.enforced = path, sys.platform != "win32"
        # A soft lock is a marker file, which a kill leaves behind. The run lock's file holds its signature.
        self._lock = FileLock(path, fallback_to_soft=False, preserve_lock_file=True, thread_local=False)

    def acquire(self, wait: bool = False) -> bool:
        if self._lock.is_locked or not self.enforced:
            return True
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=wait)
        except Timeout:
            return False
        except OSError as error:
            if error.filename:  # It was opening the file that failed, and not locking it.
                raise
            self.enforced = False
        return True

    def release(self) -> None:
        self._lock.release()

    def is_taken(self) -> bool:
        """By another holder."""
        if self._lock.is_locked:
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
