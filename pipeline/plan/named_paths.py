"""The files and folders that settings name, which nothing may remove."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError
from pipeline.locations import RESULTS
from pipeline.plan.plan import Plan


class NamedPaths:
    """Any text in the settings counts if it is a path, so that no new setting can be forgotten."""

    def __init__(self, plans: list[Plan]) -> None:
        self._results = RESULTS.resolve()
        # All that lies on the way to something named, and the folders that are named as a whole.
        self._passed: set[Path] = set()
        self._folders: set[Path] = set()
        for plan in plans:
            for text in _texts(plan.settings.model_dump()):
                self._add(Path(os.path.expanduser(text)))
            self._add(plan.folder.path)
            for artifact in plan.artifacts.values():
                with suppress(PipelineError):  # A missing file needs no guard.
                    for files in artifact.files().values():
                        for file in files:
                            self._add(file)

    def overlap(self, path: Path) -> bool:
        """Whether removing `path` would take something named, part of it, or a link on the way to it."""
        place = path.parent.resolve() / path.name
        return place in self._passed or not self._folders.isdisjoint(place.parents)

    def _add(self, path: Path) -> None:
        if not os.path.exists(path):
            return
        self._passed.update(_way_to(path.absolute()))
        folder = path.resolve()
        # Of a folder that holds all the results, such as `.`, only the files that are read count.
        if folder.is_dir() and folder not in self._folders and not self._results.is_relative_to(folder):
            self._folders.add(folder)
            for parent, folders, files in os.walk(folder):
                for link in filter(Path.is_symlink, (Path(parent, name) for name in (*folders, *files))):
                    self._add(link)


def _way_to(path: Path) -> Iterator[Path]:
    """Every folder and link that opening the path goes through, and its end."""
    for step in (path, *path.parents):
        place = step.parent.resolve() / step.name
        yield from (place, *place.parents)
        if place.is_symlink():
            yield from _way_to(place.parent / place.readlink())


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
