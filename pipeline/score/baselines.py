"""The baseline job: predict the training mean, or a linear function of the element counts."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline.jobs.job import Job
from pipeline.model.targets import count_regression, node_counts
from pipeline.score.results import Predictions, write_results
from pipeline.shard.store import Shards
from pipeline.tasks import TASKS


def fit_baseline(job: Job, out: Path) -> dict[str, Any]:
    task = TASKS[job.settings["task"]]

    def load(split: str) -> tuple[list[str], list[np.ndarray], np.ndarray]:
        graphs = Shards([folder / f"{split}.arrow" for folder in job.inputs("shards")])
        counts = node_counts(graphs)
        # The mean is the same regression with nothing but the intercept.
        features = counts if job.settings["cell"] == "element-count" else counts[:, :0]
        return graphs.values("id"), graphs.take("label", range(len(graphs))), features

    _, targets, features = load("train")
    coefficients, intercepts = count_regression(np.stack(targets), features)
    predictions = {}
    for split in task.scored_splits:
        ids, truth, features = load(split)
        predictions[split] = Predictions(ids, truth, list((features @ coefficients + intercepts)[:, None]))
    return {**write_results(out, task, predictions), "n_train": len(targets)}
