"""A job: all that a stage's function is told."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Job:
    stage: str
    folder: str
    # What decides the result; the folder's hash covers it.
    settings: dict[str, Any]
    # The folders of upstream artifacts, and raw files, by role.
    upstream: dict[str, list[str]] = field(default_factory=dict)
    files: dict[str, list[str]] = field(default_factory=dict)
    # What does not decide the result, such as the device.
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def has_network(self) -> bool:
        """Whether the job's model has a graph network, new or pretrained."""
        return "network" in self.settings or "network" in self.upstream

    @property
    def has_task(self) -> bool:
        """Whether it learns a task, rather than a corpus."""
        return "task" in self.settings

    def inputs(self, role: str) -> list[Path]:
        return [Path(folder) for folder in self.upstream[role]]

    def input(self, role: str) -> Path:
        (folder,) = self.inputs(role)
        return folder

    def optional_input(self, role: str) -> Path | None:
        return self.input(role) if role in self.upstream else None
