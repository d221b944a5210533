"""The parse job: one slice of every split of a data set, as graphs."""

from collections import Counter
from pathlib import Path
from typing import Any

from pipeline.jobs.job import Job
from pipeline.jobs.manifest import read_manifest
from pipeline.jobs.process import log, pause_collector
from pipeline.read.lines import Rejected
from pipeline.read.rejections import Rejections
from pipeline.shard.store import ShardWriter, stream_rows


def parse_shard(job: Job, out: Path) -> dict[str, Any]:
    parser = _parser(job)
    rejections = Rejections(out, job.folder)
    index, shards = job.settings["shard"], job.settings["shards"]
    counts, notes = {}, Counter[str]()
    for split, count in read_manifest(job.input("rows"))["counts"].items():
        start, stop = (count["kept"] * edge // shards for edge in (index, index + 1))
        rows = stream_rows([job.input("rows") / f"{split}.arrow"], start=start, stop=stop)
        rejected = []
        with ShardWriter(out / f"{split}.arrow", parser.schema, **parser.metadata) as writer:
            for graph in parser.parse(rows):
                if isinstance(graph, Rejected):
                    rejected.append(graph)
                else:
                    writer.add(graph)
                    notes.update(graph.get("notes", ()))
        rejections.record(split, rejected)
        counts[split] = {"kept": writer.rows, "rejected": len(rejected)}
    if notes:
        log.info("rows that took a fallback: %s", dict(notes))
    lost_evaluation_rows = any(count["rejected"] for split, count in counts.items() if split != "train")
    return {"counts": counts, "fallbacks": dict(notes), "data": "subset" if lost_evaluation_rows else None}


def _parser(job: Job) -> Any:
    """Imports only the library that the domain needs."""
    with pause_collector():
        if job.settings["domain"] == "molecule":
            from pipeline.parse.molecule import MoleculeParser

            return MoleculeParser(**job.settings["parser"])
        from pipeline.parse.relation import RelationParser
        from pipeline.parse.text import TextParser

        return (RelationParser if job.settings.get("mentions") else TextParser)(
            job.input("parser") / "pipeline"
        )
