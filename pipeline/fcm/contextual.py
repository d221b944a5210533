"""FCM over the word vectors of a transformer or an SAE model, frozen or fine-tuned."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch_geometric.data import Batch

from pipeline.fcm.factors import Factors, Featuriser, factor_fields
from pipeline.fcm.model import Fcm, FcmShape
from pipeline.fcm.outputs import Explained, explained_rows, predictions_of, write_outputs
from pipeline.fcm.sentences import read_graphs
from pipeline.jobs.job import Job
from pipeline.jobs.manifest import read_manifest
from pipeline.model.backbone import Backbone
from pipeline.model.storage import save_model
from pipeline.score.metrics import score
from pipeline.score.results import task_of
from pipeline.train.curve import CURVE
from pipeline.train.examples import Dataset, Examples
from pipeline.train.features import Features
from pipeline.train.loop import Trainer
from pipeline.train.start import frozen_encoder, seed_stream, starting_backbone, trained_parts


class ContextualFcm(nn.Module):
    per_node = True

    def __init__(self, backbone: Backbone, head: Fcm) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def features(self, batch: Batch) -> Tensor:
        """[N, width]. Layer normalisation leaves a length of about √width, and FCM expects about 1."""
        if "features" in batch:
            return batch.features
        return self.backbone(batch).float() / math.sqrt(self.head.shape.width)

    def _factor_vectors(self, batch: Batch) -> Tensor:
        words = batch.factor_words
        return self.features(batch).index_select(0, words.flatten()).unflatten(0, words.shape)

    def explain(self, batch: Batch) -> tuple[Tensor, Tensor]:
        e = self._factor_vectors(batch)
        with torch.autocast(e.device.type, enabled=False):
            return self.head.explain(e, batch)

    def forward(self, batch: Batch) -> Tensor:
        """The loss."""
        e = self._factor_vectors(batch)
        with torch.autocast(e.device.type, enabled=False):
            return cross_entropy(self.head(e, batch), batch.y)


class RelationExamples(Examples):
    factors: list[Factors]

    def label_fields(self, rows: Sequence[int]) -> dict[str, np.ndarray]:
        return super().label_fields(rows) | factor_fields([self.factors[row] for row in rows])


def fit_contextual(job: Job, out: Path) -> dict[str, Any]:
    """Train once for each factor on the rates, and keep what is best on the held-out slice."""
    task, trainer, settings = task_of(job), Trainer(job), job.settings
    graphs = {split: read_graphs(job, split) for split in ("train", *task.scored_splits)}
    featuriser = Featuriser(settings, job.optional_input("wordnet"))
    featuriser.learn(graphs["train"])
    examples = {}
    for split, rows in graphs.items():
        examples[split] = each = RelationExamples.of_job(job, split, edges=job.has_network)
        each.factors = [featuriser.factors(graph) for graph in rows]
        each.labels = [np.array(graph["label"], dtype=np.int64) for graph in rows]
    datasets: dict[str, Dataset] = dict(examples)
    width = read_manifest(job.input("encoder"))["width"]
    shape = FcmShape(len(featuriser.names), len(task.labels), width, dropout=settings["dropout"])

    def explain(model: ContextualFcm, split: str, at_most: int | None = None) -> list[Explained]:
        batches = trainer.apply(model.explain, datasets[split], at_most)
        return explained_rows(graphs[split], examples[split].factors, batches)

    def train(factor: float, folder: Path) -> tuple[float, ContextualFcm, dict[str, Any]]:
        def validate() -> tuple[float, dict[str, float]]:
            _, truth, outputs = predictions_of(explain(model, task.valid_split, settings["selection_rows"]))
            metrics = score(task, truth, outputs)
            return metrics[task.metrics[0]], metrics

        backbone = starting_backbone(job, trainer, examples["train"])
        model = ContextualFcm(backbone, Fcm(shape)).to(trainer.device).eval()
        parts = [(part, rate * factor) for part, rate in trained_parts(backbone, model.head, trainer)]
        if len(parts) == 1 and job.options["cache_gb"] and datasets["train"] is examples["train"]:
            for split in ("train", task.valid_split):
                datasets[split] = Features(model, trainer, examples[split])
        seed_stream(settings["seed"], "training")
        folder.mkdir()
        details = trainer.fit(model, parts, datasets["train"], validate, folder)
        return details["best_score"] or 0.0, model, {**details, "rate_factor": factor}

    tried, best = [], None
    for factor in settings["rate_factors"]:
        folder = out / f"rates_{factor}"
        result = train(factor, folder)
        tried.append({"rate_factor": factor, "epoch": result[2]["best_epoch"], "score": result[0]})
        if best is None or result[0] > best[0]:
            best = result
            shutil.copyfile(folder / CURVE, out / CURVE)
        shutil.rmtree(folder)
    assert best is not None
    _, model, details = best

    held_out = {task.valid_split: predictions_of(explain(model, task.valid_split))}
    results = write_outputs(out, task, featuriser.names, explain(model, task.report_split), held_out)
    description = {"domain": "text", "task": task.name, "labels": task.labels, "fcm": asdict(shape)}
    save_model(out, model.backbone, model.head, frozen_encoder(job), description | featuriser.description())
    return {**details, **results, "tried": tried, "n_train": len(graphs["train"])}
