"""The parsed sentences of a relation task."""

from pipeline.batch.splits import split_graphs
from pipeline.jobs.job import Job
from pipeline.read.lines import Row
from pipeline.shard.store import stream_rows

_COLUMNS = ("id", "label", "nodes", "arc_head", "mention_head", "mention_type")


def read_graphs(job: Job, *splits: str) -> list[Row]:
    found = []
    for split in splits:
        shards, rows = split_graphs(job, split)
        graphs = list(stream_rows(shards.paths, _COLUMNS))
        found += graphs if rows is None else [graphs[row] for row in rows]
    return found
