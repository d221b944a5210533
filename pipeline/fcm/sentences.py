"""The parsed sentences of a relation task."""

from pipeline.jobs.job import Job
from pipeline.read.lines import Row
from pipeline.shard.store import stream_rows

_COLUMNS = ("id", "label", "nodes", "arc_head", "mention_head", "mention_type")


def read_graphs(job: Job, *splits: str) -> list[Row]:
    files = [folder / f"{split}.arrow" for split in splits for folder in job.inputs("shards")]
    return list(stream_rows(files, _COLUMNS))
