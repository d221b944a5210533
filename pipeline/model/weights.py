"""A saved model's `weights.safetensors`, in which each tensor is named `<part>.<name>`."""

from collections.abc import Mapping
from pathlib import Path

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


def load_tensors(file: Path) -> dict[str, Tensor]:
    try:
        with safe_open(file, "pt") as stored:
            check_version(file, int(stored.metadata()["format_version"]), FORMAT_VERSION)
            return {key: stored.get_tensor(key) for key in stored.keys()}  # noqa: SIM118 (it is no dict)
    except (OSError, SafetensorError, KeyError, TypeError) as error:
        raise damaged(file, error) from None


def load_weights(folder: Path, part: str) -> dict[str, Tensor]:
    tensors = load_tensors(folder / WEIGHTS).items()
    return {key.removeprefix(f"{part}."): value for key, value in tensors if key.startswith(f"{part}.")}
