"""The pretraining job: train the network, and in mode `all` the encoder, to predict a corpus's structure."""

from collections import Counter
from pathlib import Path
from typing import Any

import torch
from torch_geometric.data import Batch

from pipeline.batch.examples import Dataset, Examples
from pipeline.jobs.job import Job
from pipeline.model.pretraining import PretrainingModel, StructureHeads
from pipeline.model.storage import save_model
from pipeline.specs.training import PretrainSpec
from pipeline.train.loop import Trainer
from pipeline.train.masking import MaskedArcs
from pipeline.train.start import frozen_encoder, seed_stream, starting_backbone, trained_parts


def pretrain(job: Job, out: Path) -> dict[str, Any]:
    spec, trainer = PretrainSpec.of(job), Trainer(job)
    train, valid = (Examples.of_job(job, split, arcs=True) for split in ("train", "valid"))
    backbone = starting_backbone(job, trainer, train)
    assert backbone.network is not None
    shape, metadata = backbone.network.shape, train.graphs.metadata
    labels = {key: metadata[key] for key in ("node_labels", "arc_labels")}
    widths = {"node_width": spec.node_width, "arc_width": spec.arc_width}
    seed_stream(spec.seed, "head")
    head = StructureHeads(
        (shape.width, shape.vector_channels), **widths, **{key: len(names) for key, names in labels.items()}
    )
    model = PretrainingModel(backbone, head, spec.l2)

    def masked(examples: Examples) -> Dataset:
        return MaskedArcs(examples, spec.mask_arcs) if spec.mask_arcs else examples

    def validate() -> tuple[float, dict[str, float]]:
        metrics = structure_metrics(model, trainer, masked(valid))
        return -metrics["loss"], metrics

    seed_stream(spec.seed, "training")
    details = trainer.fit(model, trained_parts(backbone, head, trainer), masked(train), validate, out)
    save_model(
        out, backbone, head, frozen_encoder(job), {"domain": metadata["domain"], "head": widths | labels}
    )
    return {**details, "width": shape.width, "n_train": len(train)}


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

    totals: Counter[str] = Counter()
    for _, counts in trainer.apply(count, dataset):
        totals.update(counts)
    return {name: totals[name] / totals[f"{name}/"] for name in totals if totals[f"{name}/"]}
