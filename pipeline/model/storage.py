"""Saved models: `model.json`, `weights.safetensors` and, if the encoder was trained, `encoder/`.

An encoder that stayed frozen is not copied. The description points to the artifact that holds it.
"""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from pipeline.errors import PipelineError
from pipeline.jobs.manifest import FORMAT_VERSION, damaged, read_json, read_manifest, write_json
from pipeline.model.backbone import Backbone
from pipeline.model.encoder import Encoder
from pipeline.model.network import Network, NetworkShape
from pipeline.model.targets import TargetScale
from pipeline.model.task import HeadShape, TaskModel

DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"


def save_model(
    out: Path,
    backbone: Backbone,
    head: nn.Module,
    frozen_encoder: Path | None,
    description: dict[str, Any],
    scale: TargetScale | None = None,
) -> None:
    """`frozen_encoder` is the artifact with the encoder, or None if this model trained its own."""
    encoder = None
    if frozen_encoder is None:
        assert backbone.encoder is not None
        backbone.encoder.save(out / "encoder")
    else:
        encoder = {
            "path": os.path.relpath(frozen_encoder, out),
            "build": read_manifest(frozen_encoder)["build"],
        }
    parts = {
        "network": backbone.network.state_dict() if backbone.network else {},
        "head": head.state_dict(),
        "targets": {key: torch.from_numpy(value) for key, value in asdict(scale).items()} if scale else {},
    }
    tensors = {
        f"{part}.{key}": value.cpu().contiguous() for part in parts for key, value in parts[part].items()
    }
    save_file(tensors, out / WEIGHTS, metadata={"format_version": str(FORMAT_VERSION)})
    network = asdict(backbone.network.shape) if backbone.network else None
    write_json(out / DESCRIPTION, {"frozen_encoder": encoder, "network": network, **description})


def load_network(folder: Path) -> Network | None:
    shape = read_json(folder / DESCRIPTION)["network"]
    if shape is None:
        return None
    network = Network(NetworkShape(**shape))
    network.load_state_dict(_weights(folder, "network"))
    return network


def load_backbone(folder: Path) -> Backbone:
    """The encoder and network of a pretrained model or a run."""
    frozen = read_json(folder / DESCRIPTION)["frozen_encoder"]
    holder = folder / frozen["path"] if frozen else folder
    if frozen and read_manifest(holder)["build"] != frozen["build"]:
        raise PipelineError(f"{holder} was rebuilt after {folder}, which uses it. Run the workflow again.")
    return Backbone(Encoder.load(holder / "encoder"), load_network(folder)).eval()


def load_run(folder: Path) -> tuple[TaskModel, TargetScale | None]:
    shape = read_json(folder / DESCRIPTION)["head"]
    model = TaskModel(load_backbone(folder), HeadShape(**{**shape, "summed": tuple(shape["summed"])}))
    model.head.load_state_dict(_weights(folder, "head"))
    scale = {key: np.array(value.numpy()) for key, value in _weights(folder, "targets").items()}
    return model.eval(), TargetScale(**scale) if scale else None


def _weights(folder: Path, part: str) -> dict[str, Tensor]:
    try:
        tensors = load_file(folder / WEIGHTS)
    except (OSError, SafetensorError) as error:
        raise damaged(folder / WEIGHTS, error) from None
    return {
        key.removeprefix(f"{part}."): value for key, value in tensors.items() if key.startswith(f"{part}.")
    }
