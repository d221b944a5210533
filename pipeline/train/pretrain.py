"""The pretraining job: train the network, and in mode `all` the encoder, to predict a corpus's structure."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch_geometric.data import Batch

from pipeline.batch.examples import Dataset, Examples
from pipeline.jobs.job import Job
from pipeline.jobs.manifest import read_manifest
from pipeline.model.backbone import Backbone
from pipeline.model.masked import MaskedHeads, MaskedModel
from pipeline.model.pretraining import PretrainingModel, StructureHeads
from pipeline.model.storage import save_model
from pipeline.specs.training import PretrainSpec
from pipeline.train.hiding import HiddenNodes
from pipeline.train.loop import Trainer
from pipeline.train.masking import MaskedArcs
from pipeline.train.start import frozen_encoder, input_details, seed_stream, starting_backbone, trained_parts


class Objective(NamedTuple):
    """What a network learns from a corpus."""

    # Its `head` is trained beside its `backbone`, and calling it gives the loss.
    model: Any
    masked: Callable[[Examples], Dataset]
    # The validation metrics, `loss` first.
    metrics: Callable[[Trainer, Dataset], dict[str, float]]
    description: dict[str, Any]


def _reconstruction(spec: PretrainSpec, backbone: Backbone, metadata: dict[str, Any]) -> Objective:
    shape = backbone.network.shape
    labels = {key: metadata[key] for key in ("node_labels", "arc_labels")}
    widths = {"node_width": spec.node_width, "arc_width": spec.arc_width}
    head = StructureHeads(
        (shape.width, shape.vector_channels), **widths, **{key: len(names) for key, names in labels.items()}
    )
    model = PretrainingModel(backbone, head, spec.l2)

    def masked(examples: Examples) -> Dataset:
        return MaskedArcs(examples, spec.mask_arcs) if spec.mask_arcs else examples

    return Objective(model, masked, partial(structure_metrics, model), widths | labels)


def _recovery(spec: PretrainSpec, backbone: Backbone, metadata: dict[str, Any]) -> Objective:
    model = MaskedModel(backbone, MaskedHeads(backbone.network.shape))

    def count(batch: Batch) -> dict[str, float]:
        totals = model.totals(batch).items()
        return {
            key: float(value)
            for name, pair in totals
            for key, value in zip((name, f"{name}/"), pair, strict=True)
        }

    masked = partial(HiddenNodes, share=spec.mask_nodes, noise=spec.noise)
    return Objective(model, masked, partial(_ratios, count), {})


OBJECTIVES = {"gvp": _reconstruction, "gated": _recovery}


def pretrain(job: Job, out: Path) -> dict[str, Any]:
    spec, trainer = PretrainSpec.of(job), Trainer(job)
    train, valid = (Examples.of_job(job, split, arcs=True) for split in ("train", "valid"))
    backbone, metadata = starting_backbone(job, trainer, train), train.graphs.metadata
    assert spec.network is not None
    seed_stream(spec.seed, "head")
    model, masked, measure, head = OBJECTIVES[spec.network.name](spec, backbone, metadata)

    def validate() -> tuple[float, dict[str, float]]:
        metrics = measure(trainer, masked(valid))
        return -metrics["loss"], metrics

    seed_stream(spec.seed, "training")
    details = trainer.fit(model, trained_parts(backbone, model.head, trainer), masked(train), validate, out)
    description = {"domain": metadata["domain"], "head": head, **input_details(job)}
    save_model(out, backbone, model.head, frozen_encoder(job), description)
    # The width is that of the encoder, which `all` hands on.
    return {**details, "width": read_manifest(job.input("encoder"))["width"], "n_train": len(train)}


def structure_metrics(model: PretrainingModel, trainer: Trainer, dataset: Dataset) -> dict[str, float]:
    """Arcs that are in the input graph are reconstructed, not parsed, and the names say so."""

    def count(batch: Batch) -> dict[str, float]:
        scores = model.scores(batch)
        # An atom has several bonds, so any true partner is a right answer.
        longest = batch.longest_component
        chosen = batch.arc_node * longest + scores.arc.argmax(1)
        head_right = torch.isin(chosen, batch.arc_node * longest + scores.head)
        hidden = batch.arc_hidden if "arc_hidden" in batch else torch.zeros_like(head_right)
        right = {
            "node_accuracy": scores.node.argmax(1) == batch.node_label,
            "arc_reconstruction": head_right[~hidden],
            "label_reconstruction": (scores.label.argmax(1) == batch.arc_label)[~hidden],
            "hidden_arc_accuracy": head_right[hidden],
        }
        return {
            "loss": float(scores.negative_log_likelihood(batch)),
            "loss/": batch.num_graphs,
            **{name: float(values.sum()) for name, values in right.items()},
            **{f"{name}/": len(values) for name, values in right.items()},
        }

    return _ratios(count, trainer, dataset)


def _ratios(
    count: Callable[[Batch], dict[str, float]], trainer: Trainer, dataset: Dataset
) -> dict[str, float]:
    """`count` gives a batch's sums, and under `<name>/` what each is divided by."""
    totals: Counter[str] = Counter()
    for _, counts in trainer.apply(count, dataset):
        totals.update(counts)
    return {name: totals[name] / totals[f"{name}/"] for name in totals if totals[f"{name}/"]}
