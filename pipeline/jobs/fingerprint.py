"""What an artifact was built from: a digest of the content of every raw file upstream of it."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(file: Path) -> str:
    try:
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise PipelineError(f"cannot read {file}: {error.strerror}.") from None


def fingerprint(file_digests: Iterable[str], upstream: Iterable[str]) -> str:
    """A job records it, and the plan works it out again to see whether the job is still current."""
    return digest([list(file_digests), sorted(set(upstream))])[:20]
