"""How many parsing jobs a data set has.

The number is in every key downstream, but changes no graph. So it stays what it was while the data does.
"""

from collections.abc import Callable
from glob import escape
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.jobs.lineage import Manifest
from pipeline.jobs.manifest import finished_manifest
from pipeline.plan.artifact import Artifact
from pipeline.plan.fingerprints import Fingerprints


def settled_count(wanted: int, pieces_for: Callable[[int], Artifact]) -> int:
    """`pieces_for` gives the `pieces` artifact that the data set would have with that many parsing jobs.

    A run only ever finishes more of the count that it began with, so its jobs get the same answer.
    """
    counts = _counts_in_use(pieces_for(wanted))
    if counts <= {wanted}:
        return wanted
    candidates = {count: pieces_for(count) for count in (wanted, *sorted(counts))}
    fingerprints = Fingerprints()

    def finished_at(artifact: Artifact) -> str | None:
        """None unless it was built from today's data."""
        manifest = finished_manifest(Path(artifact.folder))
        if manifest and fingerprints.fingerprint(artifact) in (None, manifest["fingerprint"]):
            return str(manifest["finished"])
        return None

    try:
        if cut := {count: time for count, pieces in candidates.items() if (time := finished_at(pieces))}:
            return wanted if wanted in cut else max(cut, key=cut.__getitem__)
        # Another tokenizer needs new pieces, but no new parse.
        parsed = (
            count for count, each in candidates.items() if all(map(finished_at, each.upstream["shards"]))
        )
        return next(parsed, wanted)
    except (PipelineError, OSError):  # A missing file is to stop only the tables that need it.
        return wanted


def _counts_in_use(pieces: Artifact) -> set[int]:
    """Those of the finished pieces and first shards that have this data set's name."""
    counts = {len(each["inputs"]["shards"]) for each in _namesakes(pieces)}
    return counts | {each["settings"]["shards"] for each in _namesakes(pieces.upstream["shards"][0])}


def _namesakes(artifact: Artifact) -> list[Manifest]:
    folder = Path(artifact.folder)
    name, _, code = folder.name.rpartition("-")
    return list(filter(None, map(finished_manifest, folder.parent.glob(f"{escape(name)}-{'?' * len(code)}"))))
