"""A saved model's `weights.safetensors`, in which each tensor is named `<part>.<name>`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from pipeline.jobs.manifest import FORMAT_VERSION, check_version, damaged
from pipeline.locations import WEIGHTS


def save_weights(out: Path, parts: Mapping[str, Mapping[str, Tensor]]) -> None:
    tensors = {
        f"{part}.{key}": value.cpu().contiguous() for part in parts for key, value in parts[part].items()
    }
    save_file(tensors, out / WEIGHTS, metadata={"format_version": str(FORMAT_VERSION)})


@contextmanager
def _opened(file: Path, version: int) -> Iterator[Any]:
    try:
        with safe_open(file, "pt") as stored:
            check_version(file, int(stored.metadata()["format_version"]), version)
            yield stored
    except (OSError, SafetensorError, KeyError, TypeError) as error:
        raise damaged(file, error) from None


def load_header(file: Path, version: int) -> dict[str, str]:
    with _opened(file, version) as stored:
        return dict(stored.metadata())


def load_tensors(file: Path, version: int = FORMAT_VERSION) -> dict[str, Tensor]:
    with _opened(file, version) as stored:
        return {key: stored.get_tensor(key) for key in stored.keys()}  # noqa: SIM118 (it is no dict)


def load_weights(folder: Path, part: str) -> dict[str, Tensor]:
    tensors = load_tensors(folder / WEIGHTS).items()
    return {key.removeprefix(f"{part}."): value for key, value in tensors if key.startswith(f"{part}.")}
