"""The rows of a split that a job is to use."""

import numpy as np

from pipeline.domain import domain_named
from pipeline.errors import PipelineError
from pipeline.jobs.job import Job
from pipeline.jobs.process import log
from pipeline.read.draw import lowest, ticket
from pipeline.shard.records import spelt
from pipeline.shard.store import Shards
from pipeline.specs.training import TaskSpec


def split_graphs(job: Job, split: str) -> tuple[Shards, np.ndarray | None]:
    """All the split's graphs, and the rows among them that the job uses. None is all.

    A size takes the lowest tickets, so it is part of every larger one, and the same for all cells and seeds.
    """
    graphs = Shards([folder / f"{split}.arrow" for folder in job.inputs("shards")])
    size = TaskSpec.of(job).size if job.has_task and split == "train" else None
    if size is None or size >= len(graphs):
        return graphs, None
    inputs = graphs.values(domain_named(graphs.metadata["domain"]).input_column)
    tickets = np.array([ticket(spelt(each)) for each in inputs], dtype=np.uint64)
    rows = np.flatnonzero(lowest(tickets, size))
    labels = graphs.take("label", rows.tolist())
    if np.isnan(labels[0]).any() and (lacking := np.isnan(labels).all(0)).any():
        raise PipelineError(
            f"the {size} rows of {TaskSpec.of(job).task} that train_sizes draws have no value for "
            f"target number {lacking.argmax() + 1}. Raise that size, or leave the target out of label."
        )
    return graphs, rows


def training_details(job: Job, rows: int) -> dict[str, int | str]:
    """For the manifest of a job that learnt from this many rows."""
    if (size := TaskSpec.of(job).size) is None:
        return {"n_train": rows}
    graphs, chosen = split_graphs(job, "train")
    if size > len(graphs):
        log.warning("train_sizes has %d, but there are only %d training rows", size, len(graphs))
    return {"n_train": rows} if chosen is None else {"n_train": rows, "data": "subset"}
