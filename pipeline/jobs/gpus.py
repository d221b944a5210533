"""Share out one machine's GPUs, so that parallel jobs do not all take the first."""

import getpass
import importlib.util
import os
import re
import runpy
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.jobs.locks import Lock
from pipeline.jobs.process import PROGRESS, log

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def local_gpus() -> list[str]:
    """Those that CUDA_VISIBLE_DEVICES names, else all of the machine's. Asking torch would take seconds."""
    if _VISIBLE in os.environ:
        names = [name.strip() for name in os.environ[_VISIBLE].split(",")]
        return [name for name in names if re.fullmatch(r"\d+|(GPU|MIG)-.+", name)]
    torch = importlib.util.find_spec("torch")
    if (
        not torch
        or not torch.origin
        or not runpy.run_path(str(Path(torch.origin).with_name("version.py")))["cuda"]
    ):
        return []  # This build cannot use them, so they must not limit the jobs.
    try:
        command = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []


def _claim(folder: Path, pool: Sequence[str], count: int, jobs_per_gpu: int) -> dict[str, Lock]:
    """All or nothing, so that two jobs never wait for each other. Idle GPUs come first."""
    claimed: dict[str, Lock] = {}
    with Lock(folder / "claiming"):
        for slot in range(jobs_per_gpu):
            for gpu in pool:
                lock = Lock(folder / f"{gpu.replace('/', '_')}.{slot}")
                if len(claimed) < count and gpu not in claimed and lock.acquire():
                    claimed[gpu] = lock
        if len(claimed) == count:
            return claimed
        for lock in claimed.values():
            lock.release()
    return {}


@contextmanager
def own_gpus(pool: Sequence[str] = (), count: int = 0, jobs_per_gpu: int = 1) -> Iterator[None]:
    """Hides all but `count` GPUs of the pool from this process. An empty pool leaves everything as it is."""
    if not pool or not count:
        yield
        return
    if count > len(pool):
        raise PipelineError(f"it is set to use {count} GPUs, and there are {len(pool)}. Lower `devices`.")
    # Runs in other folders share these locks. Inside a Slurm allocation, the numbers mean other devices.
    folder = Path(tempfile.gettempdir(), f"sae-gpus-{getpass.getuser()}{os.environ.get('SLURM_JOB_ID', '')}")
    if not (claimed := _claim(folder, pool, count, jobs_per_gpu)):
        log.log(PROGRESS, "waiting for a free GPU")
    while not claimed:
        time.sleep(1)
        claimed = _claim(folder, pool, count, jobs_per_gpu)
    os.environ[_VISIBLE] = ",".join(claimed)
    log.info("%s=%s", _VISIBLE, os.environ[_VISIBLE])
    try:
        yield
    finally:
        for lock in claimed.values():
            lock.release()
