"""Versioned JSON files, above all the `manifest.json` that describes each artifact."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError
from pipeline.jobs.atomic import atomic_file
from pipeline.locations import RESULTS

MANIFEST = "manifest.json"
# A copy that is no output of a rule, and so outlives a failed rebuild.
SPARE_MANIFEST = ".manifest.json"
FORMAT_VERSION = 1
# What a number rests on, weakest first.
DATA_GRADES = ("sample", "subset", "full")


def weakest(grades: Iterable[str | None]) -> str | None:
    return min((grade for grade in grades if grade), key=DATA_GRADES.index, default=None)


def write_json(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        version = content["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from None
    check_version(path, version, FORMAT_VERSION)
    return content


def read_manifest(folder: Path) -> dict[str, Any]:
    return read_json(folder / MANIFEST)


def finished_manifest(folder: Path) -> dict[str, Any] | None:
    """Also while Snakemake has deleted the manifest for a rebuild. None if there is no readable one."""
    for name in (MANIFEST, SPARE_MANIFEST):
        with suppress(PipelineError):
            return read_json(folder / name)
    return None


def restore_manifest(folder: Path) -> None:
    """Snakemake deletes a manifest before a rebuild. If that failed, the old artifact is still whole."""
    if not (folder / MANIFEST).exists() and (folder / SPARE_MANIFEST).exists():
        with atomic_file(folder / MANIFEST) as partial:
            shutil.copy2(folder / SPARE_MANIFEST, partial)


def input_folders(folder: Path, role: str) -> list[Path]:
    """The artifacts that this one was built from, wherever the results now lie. Raw files are left out."""
    inputs = [Path(each) for each in read_manifest(folder)["inputs"].get(role, ())]
    results = folder.resolve().parent.parent
    return [
        results / each.relative_to(RESULTS)
        for each in inputs
        if len(each.parts) == 3 and each.is_relative_to(RESULTS)
    ]


def table_record(csv_file: Path) -> Path:
    """Where a table notes what it was made from."""
    return csv_file.with_name(f".{csv_file.stem}.json")


def damaged(path: Path, cause: Exception, dispensable: bool = False) -> PipelineError:
    return PipelineError(
        f"{path} is missing or damaged ({cause}). "
        f"Delete {path.parent} and run the same command to rebuild it and what rests on it."
        + (
            " Or delete that file alone: jobs do without it."
            if dispensable
            else " Or restore the file from a copy."
        )
    )


def check_version(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise PipelineError(
            f"{path} has format version {found}, and this release reads up to {supported}. "
            f"Upgrade, or delete {path.parent} and run the same command to rebuild it."
        )
