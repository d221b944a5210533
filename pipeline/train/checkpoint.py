"""Checkpoints: one safetensors file for each fit of a job, with the loop's state as JSON in its header."""

import json
import math
import time
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from pipeline.jobs.atomic import atomic_file
from pipeline.jobs.fingerprint import digest
from pipeline.jobs.job import Job
from pipeline.jobs.manifest import damaged, read_manifest
from pipeline.jobs.process import log
from pipeline.jobs.stages import code_digest
from pipeline.locations import checkpoint_folder
from pipeline.model.weights import load_header, load_tensors

FORMAT_VERSION = 1


def describe(file: Path) -> dict[str, Any]:
    """A checkpoint's `origin`, `fit`, `state` and `checksum`."""
    try:
        return dict(json.loads(load_header(file, FORMAT_VERSION)["checkpoint"]))
    except (KeyError, ValueError) as error:
        raise damaged(file, error) from None


def _checksum(state: dict[str, Any], tensors: dict[str, Tensor]) -> int:
    value = zlib.crc32(json.dumps(state).encode())
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, value)
    return value


class Checkpoints:
    """Those of one job. A job without the option `checkpoint_minutes` keeps none."""

    def __init__(self, job: Job) -> None:
        self._interval = 60 * job.options.get("checkpoint_minutes", math.inf)
        self._saved_at = time.monotonic()
        self._files: dict[int, Path] = {}
        if self._interval == math.inf:
            return
        self._folder = checkpoint_folder(Path(job.folder))
        # A cache only saves time. Any other input that was built again may have come out differently.
        inputs = [folder for role in job.upstream if role != "cache" for folder in job.inputs(role)]
        self._origin = {
            "settings": digest(job.settings),
            "data": digest([read_manifest(folder)["build"] for folder in inputs]),
            "code": code_digest(job.stage),
        }
        for file in sorted(self._folder.glob("*.safetensors")):
            found = describe(file)
            if changed := [key for key, value in self._origin.items() if found["origin"].get(key) != value]:
                log.warning("not resuming from %s, which was made with other %s", file, " and ".join(changed))
            else:
                self._files[found["fit"]] = file

    def due(self, share: float = 1.0) -> bool:
        """Whether this share of the interval has passed since the last save."""
        return time.monotonic() - self._saved_at >= share * self._interval

    def load(self, fit: int) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
        if not (file := self._files.get(fit)):
            return None
        found, tensors = describe(file), load_tensors(file, FORMAT_VERSION)
        if _checksum(found["state"], tensors) != found["checksum"]:
            raise damaged(file, ValueError("its checksum is wrong"))
        return found["state"], tensors

    def save(self, fit: int, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        if self._interval == math.inf:
            return
        tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
        content = {"origin": self._origin, "fit": fit, "state": state, "checksum": _checksum(state, tensors)}
        # A refused checkpoint has another name, and counts again if the change is undone.
        with atomic_file(self._folder / f"{digest(self._origin)[:10]}.fit{fit}.safetensors") as partial:
            save_file(
                tensors, partial, {"format_version": str(FORMAT_VERSION), "checkpoint": json.dumps(content)}
            )
        self._saved_at = time.monotonic()
