"""The tuning job: choose FCM's rates and stopping epoch by cross-validation on the training file."""

import math
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save_file

from pipeline.errors import PipelineError
from pipeline.fcm.factors import Featuriser
from pipeline.fcm.learner import Learner, Sentences
from pipeline.fcm.model import FcmShape
from pipeline.fcm.outputs import as_predictions
from pipeline.fcm.sentences import read_graphs
from pipeline.jobs.job import Job
from pipeline.jobs.manifest import FORMAT_VERSION
from pipeline.jobs.process import log
from pipeline.lexicon.vectors import WordVectors
from pipeline.read.draw import ticket
from pipeline.score.metrics import score
from pipeline.score.results import require_finite, task_of
from pipeline.specs.training import StaticSpec, TuningSpec

OUT_OF_FOLD = "out_of_fold.safetensors"


def training_sentences(job: Job) -> tuple[Sentences, Featuriser, WordVectors, FcmShape]:
    """The whole training file: cross-validation needs no held-out slice, so that is among them.

    With a size, it is just the rows that every other row of that size learns from.
    """
    task, spec = task_of(job), StaticSpec.of(job)
    graphs = read_graphs(job, "train", *([] if spec.size else [task.valid_split]))
    featuriser, vectors = (
        Featuriser(spec.stored(), job.optional_input("wordnet")),
        WordVectors(job.input("vectors")),
    )
    featuriser.learn(graphs)
    sentences = Sentences(graphs, featuriser, vectors)
    if sentences.unknown_share > 0.5:
        raise PipelineError(
            f"{sentences.unknown_share:.0%} of the words have no vector in {job.input('vectors')}. "
            "Set relations.vectors to vectors that were made for this kind of text."
        )
    shape = FcmShape(
        len(featuriser.names),
        len(task.labels),
        sentences.vectors.shape[1],
        len(spec.factor_words),
        spec.hidden,
        spec.dropout,
    )
    return sentences, featuriser, vectors, shape


def assign_folds(sentences: Sentences, folds: int) -> np.ndarray:
    """[rows]. Copies of a sentence share a fold, also where they mark other entities."""
    tickets = np.array([ticket(" ".join(graph["nodes"])) for graph in sentences.graphs], dtype=np.uint64)
    distinct, rank = np.unique(tickets, return_inverse=True)
    if len(distinct) < folds:
        raise PipelineError(
            f"{len(distinct)} distinct sentences cannot fill {folds} folds. Add rows, or lower "
            "relations.static.folds."
        )
    return rank % folds


def tune_fcm(job: Job, out: Path) -> dict[str, Any]:
    task, spec = task_of(job), TuningSpec.of(job)
    sentences, _, _, shape = training_sentences(job)
    fold = assign_folds(sentences, spec.folds)

    def out_of_fold(rate: float, vector_rate: float) -> Iterator[np.ndarray]:
        """After each epoch, every row's scores from the model that has not trained on it."""
        torch.manual_seed(0)
        learners = [Learner(sentences, shape, rate, vector_rate, spec.batch_size) for _ in range(spec.folds)]
        for _ in range(spec.epochs):
            scores = np.zeros((len(fold), shape.labels), dtype=np.float32)
            for index, learner in enumerate(learners):
                learner.epoch(np.flatnonzero(fold != index))
                scores[fold == index] = learner.scores(np.flatnonzero(fold == index))
            require_finite([scores])
            yield scores

    tried: list[dict[str, Any]] = []
    for rate, vector_rate in product(spec.rates, spec.vector_rates):
        values: list[float] = []
        start = time.perf_counter()
        for epoch, scores in enumerate(out_of_fold(rate, vector_rate), start=1):
            _, truth, outputs = as_predictions(sentences.graphs, scores)
            value = score(task, truth, outputs)[task.metrics[0]]
            values.append(0.0 if math.isnan(value) else value)
            if all(values[-1] >= each["score"] for each in tried):
                chosen, best = {"rate": rate, "vector_rate": vector_rate, "epoch": epoch}, scores
            tried.append({"rate": rate, "vector_rate": vector_rate, "epoch": epoch, "score": values[-1]})
            log.info("%s after %.1f s", tried[-1], time.perf_counter() - start)
            if len(values) - 1 - np.argmax(values) >= spec.patience:
                break
    save_file({"scores": best}, out / OUT_OF_FOLD, metadata={"format_version": str(FORMAT_VERSION)})
    return {"chosen": chosen, "tried": tried, "unknown_share": sentences.unknown_share}
