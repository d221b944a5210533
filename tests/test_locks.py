"""A lock keeps others out while its holder lives, and leaves nothing behind that could go stale."""

import errno
import os
import subprocess
import sys
import threading

import pytest

from pipeline.jobs.locks import Lock, RunLock

fcntl = pytest.importorskip("fcntl")

HOLDER = """
import pathlib, sys
from pipeline.jobs.locks import RunLock
lock = RunLock(pathlib.Path(sys.argv[1]))
assert lock.acquire()
lock.sign()
print(flush=True)
sys.stdin.read()
"""


def test_a_refused_attempt_keeps_the_signature_and_a_kill_frees_the_lock(tmp_path):
    lock, command = RunLock(tmp_path), [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        os.utime(tmp_path / ".locks/run", (1000, 1000))
        assert not lock.acquire() and lock.is_taken() and lock.enforced
        assert f"process {holder.pid} on" in str(lock.refusal())
        assert lock.signed_at() == 1000
        holder.kill()
    assert lock.acquire() and lock.enforced


def test_the_signature_outlasts_the_run(tmp_path):
    """A job that outlives its run still reads when that began."""
    with RunLock(tmp_path) as lock:
        lock.sign()
        os.utime(tmp_path / ".locks/run", (1000, 1000))
    assert lock.signed_at() == 1000


def test_one_release_frees_a_lock_from_any_thread(tmp_path):
    lock, other = Lock(tmp_path / "new/lock"), Lock(tmp_path / "new/lock")
    assert lock.acquire() and lock.acquire()
    assert other.is_taken() and not lock.is_taken()
    thread = threading.Thread(target=lock.release)
    thread.start()
    thread.join()
    assert not other.is_taken()


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_locks_no_marker_file_stands_in(number, tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    first, second = Lock(tmp_path / "lock"), Lock(tmp_path / "lock")
    with first:
        assert second.acquire() and not first.enforced and not second.enforced


def test_a_file_that_cannot_be_opened_is_an_error(tmp_path):
    (tmp_path / "lock").mkdir()
    with pytest.raises(IsADirectoryError):
        Lock(tmp_path / "lock").acquire()
