"""Artifacts that were built from other data, kept in `results/<stage>/.earlier/` in case it comes back."""

import glob
from pathlib import Path

from pipeline.jobs.atomic import remove_whole

EARLIER = ".earlier"
_KEPT = 2


def earlier_versions(folder: Path) -> list[Path]:
    """The latest first."""
    found = (folder.parent / EARLIER).glob(f"{glob.escape(folder.name)}.*")
    return sorted((each for each in found if owner_of(each) == folder), key=_serial, reverse=True)


def owner_of(version: Path) -> Path | None:
    """The artifact's folder, or None if this is no earlier version."""
    return version.parent.with_name(version.stem) if version.suffix[1:].isdecimal() else None


def set_aside(folder: Path, sparing: Path | None = None) -> None:
    """`sparing` is a version that is about to come back, and so does not count."""
    versions = earlier_versions(folder)
    for oldest in [each for each in versions if each != sparing][_KEPT - 1 :]:
        remove_whole(oldest)
    (folder.parent / EARLIER).mkdir(exist_ok=True)
    folder.rename(folder.parent / EARLIER / f"{folder.name}.{_serial(versions[0]) + 1 if versions else 1}")


def _serial(version: Path) -> int:
    return int(version.suffix[1:])
