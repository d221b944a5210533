"""The artifacts that the present run was told to rebuild.

They are noted in a file because a cluster job cannot ask Snakemake, which forces every job that it submits.
"""

from collections.abc import Iterable
from pathlib import Path

from pipeline.jobs.atomic import atomic_file
from pipeline.locations import LOCKS


def _note(results: Path) -> Path:
    return results / LOCKS / "forced"


def note_forced(results: Path, folders: Iterable[Path]) -> None:
    with atomic_file(_note(results)) as partial:
        partial.write_text("".join(f"{folder.name}\n" for folder in folders), encoding="utf-8")


def forget_forced(results: Path) -> None:
    _note(results).unlink(missing_ok=True)


def is_forced(folder: Path) -> bool:
    """Without a note every job is, so that `--forcerun` is never ignored."""
    try:
        return folder.name in _note(folder.parent.parent).read_text(encoding="utf-8").split()
    except FileNotFoundError:
        return True
