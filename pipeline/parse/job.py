"""The parse job: one slice of every split of a data set, as graphs."""

from collections import Counter
from pathlib import Path
from typing import Any

from pipeline.jobs.job import Job
from pipeline.jobs.manifest import read_manifest
from pipeline.jobs.process import log, pause_collector
from pipeline.parse.given import GivenTrees
from pipeline.read.lines import Rejected
from pipeline.read.rejections import Rejections
from pipeline.shard.store import ShardWriter, stream_rows


def parse_shard(job: Job, out: Path) -> dict[str, Any]:
    provided = job.optional_input("parser")
    parser = make_parser(job.settings, provided / "pipeline" if provided else None)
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


def make_parser(settings: dict[str, Any], pipeline: Path | None) -> Any:
    """The parser of a shard with these settings. Imports only the library that it needs."""
    with pause_collector():
        if settings["domain"] == "molecule":
            from pipeline.parse.molecule import MoleculeParser

            return MoleculeParser(**settings["parser"])
        if pipeline is None:
            return GivenTrees()
        from pipeline.parse.relation import RelationParser
        from pipeline.parse.text import TextParser

        return (RelationParser if settings.get("mentions") else TextParser)(pipeline)
