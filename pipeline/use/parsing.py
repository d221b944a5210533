"""How a saved model's inputs were parsed, found with or without its shards."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError
from pipeline.jobs.fingerprint import digest
from pipeline.jobs.lineage import parsing_of
from pipeline.jobs.manifest import MANIFEST, finished_manifest, input_folders, read_manifest
from pipeline.locations import RESULTS

_USUAL_GEOMETRY = {
    "radius": [half / 2 for half in range(1, 25)],
    "conformer_seed": [*range(10), 42],
    "conformer_seconds": [1, 5, 10, 20, 30, 60, 120, 300, 600],
}


def find_parsing(folder: Path) -> dict[str, Any]:
    """The `parsing` of the model's lineage. Release 020dfdc recorded none, so it is worked out."""
    if recorded := read_manifest(folder).get("lineage", {}).get("parsing"):
        return dict(recorded)
    shards = input_folders(folder, "shards")
    if manifest := next(filter(None, map(finished_manifest, shards)), None):
        return parsing_of(manifest)
    readers = [each for each in (folder, *input_folders(folder, "pieces")) if (each / MANIFEST).exists()]
    rows = [each.name for reader in readers for each in input_folders(reader, "rows")][:1]
    for settings, parser in _candidates(folder.parent.parent):
        upstream = {"rows": rows} | ({"parser": [parser]} if parser else {})
        # The hash in a shard's name, as that release computed it, tells which candidate is right.
        code = digest(["shards", 1, settings | {"shard": 0, "shards": len(shards)}, upstream])[:10]
        if shards[0].name.endswith(f"-{code}"):
            return {"settings": settings, "parser": parser and f"{RESULTS}/parsers/{parser}"}
    raise PipelineError(
        f"{folder} needs {shards[0]}, which is missing, to tell how its inputs were parsed. Run the workflow "
        f"with that run's settings and the target {RESULTS}/shards/{shards[0].name}/{MANIFEST}"
    )


def _candidates(results: Path) -> Iterator[tuple[dict[str, Any], str | None]]:
    """Parsing settings, each with the name of a parser's folder."""
    for parser in [None, *(each.name for each in (results / "parsers").glob("*"))]:
        yield {"domain": "text"}, parser
        yield {"domain": "text", "mentions": True}, parser
    for values in product(*_USUAL_GEOMETRY.values()):
        yield {"domain": "molecule", "parser": dict(zip(_USUAL_GEOMETRY, values, strict=True))}, None
