"""Train FCM on static word vectors with the tuned rates, and save and load it."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pipeline.fcm.factors import Featuriser
from pipeline.fcm.learner import Learner, Sentences, explain
from pipeline.fcm.model import Fcm, FcmShape
from pipeline.fcm.outputs import Explained, as_predictions, explained_rows, write_outputs
from pipeline.fcm.sentences import read_graphs
from pipeline.fcm.tuning import OUT_OF_FOLD, training_sentences
from pipeline.fcm.vectors import WordVectors
from pipeline.jobs.job import Job
from pipeline.jobs.manifest import read_json, read_manifest, write_json
from pipeline.locations import DESCRIPTION
from pipeline.model.weights import load_tensors, load_weights, save_weights
from pipeline.read.lines import Row
from pipeline.score.results import task_of
from pipeline.train.curve import Curve


class StaticModel:
    """A saved run. A word that training never saw keeps the vector that the source gives it."""

    def __init__(self, folder: Path, featuriser: Featuriser, vectors: WordVectors) -> None:
        description = read_json(folder / DESCRIPTION)
        self._featuriser, self._vectors = featuriser, vectors
        self._model = Fcm(FcmShape(**description["fcm"]))
        self._model.load_state_dict(load_weights(folder, "head"))
        tuned = load_weights(folder, "words").get("vectors", ())
        self._tuned = dict(zip(description["tuned_words"], tuned, strict=True))

    def explain(self, graphs: list[Row]) -> list[Explained]:
        sentences = Sentences(graphs, self._featuriser, self._vectors)
        given = zip(sentences.vocabulary, sentences.vectors, strict=True)
        vectors = torch.stack([self._tuned.get(word, vector) for word, vector in given])
        return explained_rows(
            graphs, sentences.factors, explain(self._model, vectors, sentences, range(len(graphs)))
        )


def fit_static(job: Job, out: Path) -> dict[str, Any]:
    task, chosen = task_of(job), read_manifest(job.input("tuning"))["chosen"]
    sentences, featuriser, vectors, shape = training_sentences(job)
    torch.manual_seed(job.settings["seed"])
    learner = Learner(sentences, shape, chosen["rate"], chosen["vector_rate"], job.settings["batch_size"])
    rows = np.arange(len(sentences.graphs))
    steps = -(-len(rows) // job.settings["batch_size"])
    curve, start = Curve(out, chosen["epoch"] * steps), time.perf_counter()
    for epoch in range(1, chosen["epoch"] + 1):
        curve.record(epoch, epoch * steps, "train", {"loss": learner.epoch(rows)})
    seconds = (time.perf_counter() - start) / chosen["epoch"]

    tuned = {"vectors": learner.vectors.detach()} if chosen["vector_rate"] else {}
    save_weights(out, {"head": learner.model.state_dict(), "words": tuned})
    description = {"domain": "text", "task": task.name, "labels": task.labels, "fcm": asdict(shape)}
    words = {"tuned_words": sentences.vocabulary if tuned else []}
    write_json(out / DESCRIPTION, description | featuriser.description() | words)

    test = StaticModel(out, featuriser, vectors).explain(read_graphs(job, task.report_split))
    scores = load_tensors(job.input("tuning") / OUT_OF_FOLD)["scores"].numpy()
    results = write_outputs(
        out, task, featuriser.names, test, {"cv": as_predictions(sentences.graphs, scores)}
    )
    return {**chosen, **results, "seconds_per_epoch": round(seconds, 3), "n_train": len(rows)}
