"""Time variants of one piece of work side by side."""

import platform
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path


def interleaved(variants: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """Each variant's median seconds. They take turns, so that a drifting machine treats them alike."""
    seconds: list[list[float]] = [[] for _ in variants]
    for _ in range(repeats):
        for variant, times in zip(variants, seconds, strict=True):
            start = time.perf_counter()
            variant()
            times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in seconds]


def processor() -> str:
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    return next(
        (line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.processor()
    )
