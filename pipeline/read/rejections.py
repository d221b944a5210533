"""The record of rejected rows: a `rejected.csv` in the artifact, and a warning in the terminal."""

import csv
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.jobs.process import log
from pipeline.read.lines import Rejected
from pipeline.spreadsheet import inert

REJECTED = "rejected.csv"
_SHOWN = 5
# A few bad rows in a small file are a large share, but no sign of a wrong file.
_ALWAYS_TOLERATED = 10


class Rejections:
    def __init__(self, out: Path, final_folder: str) -> None:
        self._path = out / REJECTED
        self._final_path = Path(final_folder) / REJECTED
        self._write("w", [("split", "source", "reason")])

    def record(self, split: str, rejected: list[Rejected]) -> None:
        if rejected:
            self._write("a", [(split, inert(row.source), inert(row.reason)) for row in rejected])
            log.warning(
                "%d row(s) of %s rejected; all are listed in %s%s",
                len(rejected),
                split,
                self._final_path,
                _examples(rejected),
            )

    def _write(self, mode: str, rows: list[tuple[str, str, str]]) -> None:
        with self._path.open(mode, newline="", encoding="utf-8", errors="backslashreplace") as file:
            csv.writer(file).writerows(rows)


def recorded(folder: Path) -> list[Rejected]:
    with (folder / REJECTED).open(newline="", encoding="utf-8") as file:
        return [Rejected(row["source"], row["reason"]) for row in csv.DictReader(file)]


def refuse_if_mostly_bad(files: str, usable: int, rejected: list[Rejected], max_share: float) -> None:
    if not usable:
        raise PipelineError(
            f"{files} has no usable row. Check that it is the right file.{_examples(rejected)}"
        )
    if len(rejected) > max(_ALWAYS_TOLERATED, max_share * (usable + len(rejected))):
        raise PipelineError(
            f"{len(rejected)} of the {usable + len(rejected)} rows of {files} are unusable. Mend them, or "
            f"raise max_rejected (now {max_share}) to go on without them.{_examples(rejected)}"
        )


def _examples(rejected: list[Rejected]) -> str:
    return "".join(f"\n  {source}: {reason}" for source, reason in rejected[:_SHOWN])
