"""The read job: validate a data set's files, draw its splits and store them as rows."""

import filecmp
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.errors import PipelineError
from pipeline.jobs.job import Job
from pipeline.jobs.process import log
from pipeline.locations import SAMPLE_DATA
from pipeline.read.conll import read_conll
from pipeline.read.corpus import read_sentences
from pipeline.read.draw import hold_out, lowest, ticket
from pipeline.read.glue import read_glue
from pipeline.read.lines import Rejected, Row, Rows
from pipeline.read.rejections import Rejections, refuse_if_mostly_bad
from pipeline.shard.records import TEXT_ROW
from pipeline.shard.store import ShardWriter
from pipeline.tasks import PUBLISHED_CORPUS_ROWS, TASKS

SAMPLE_MARKER = "SYNTHETIC"


def read_rows(job: Job, out: Path) -> dict[str, Any]:
    splits = SplitWriter(job, out, TEXT_ROW, content=lambda row: "\t".join(row["text"]))
    complete = _read_corpus(job, splits) if job.settings["data"] == "lm1b" else _read_task(job, splits)
    synthetic = any(_is_sample(Path(file)) for files in job.files.values() for file in files)
    return {"counts": splits.counts, "data": "sample" if synthetic else "full" if complete else "subset"}


class SplitWriter:
    """Reads a source twice, first for tickets and then to write, so that no row stays in memory."""

    def __init__(self, job: Job, out: Path, schema: pa.Schema, content: Callable[[Row], str]) -> None:
        self._out, self._schema, self._content = out, schema, content
        self._max_rejected = job.options["max_rejected"]
        self._rejections = Rejections(out, job.folder)
        self.counts: dict[str, dict[str, int]] = {}

    def scan(self, name: str, rows: Rows) -> tuple[np.ndarray, list[Rejected]]:
        """The tickets of the usable rows, and the rejections."""
        rejected: list[Rejected] = []

        def tickets() -> Any:
            for row in rows:
                if isinstance(row, Rejected):
                    rejected.append(row)
                else:
                    yield ticket(self._content(row))

        found = np.fromiter(tickets(), dtype=np.uint64)
        refuse_if_mostly_bad(name, len(found), rejected, self._max_rejected)
        return found, rejected

    def write(self, name: str, rows: Rows, masks: dict[str, np.ndarray], rejected: list[Rejected]) -> None:
        """Write each split's rows. The rejections count against the first split."""
        for split, mask in masks.items():
            if not mask.any():
                raise PipelineError(f"{name} has too few distinct rows to fill the {split} split. Add rows.")
        with ExitStack() as stack:
            writers = {
                split: stack.enter_context(ShardWriter(self._out / f"{split}.arrow", self._schema))
                for split in masks
            }
            for index, row in enumerate(row for row in rows if not isinstance(row, Rejected)):
                for split, mask in masks.items():
                    if mask[index]:
                        writers[split].add(row)
        for position, (split, mask) in enumerate(masks.items()):
            lost = rejected if position == 0 else []
            self._rejections.record(split, lost)
            self.counts[split] = {
                "kept": int(mask.sum()),
                "rejected": len(lost),
                "usable_in_source": len(mask),
            }


def _read_task(job: Job, splits: SplitWriter) -> bool:
    """Returns whether the splits have the published sizes."""
    task, settings = TASKS[job.settings["data"]], job.settings
    reader = read_conll if task.kind == "tagging" else read_glue
    complete = True
    for split, published in task.published.items():
        (file,) = job.files[split]
        tickets, rejected = splits.scan(file, reader(Path(file), task))
        if split != "train":
            masks = {split: lowest(tickets, settings["eval_rows"])}
        elif task.valid_split in task.published:
            masks = {split: lowest(tickets, settings["train_rows"])}
        else:
            held = hold_out(tickets, min(settings["held_out_rows"], max(1, len(tickets) // 10)))
            masks = {split: lowest(tickets, settings["train_rows"], ~held), task.valid_split: held}
        splits.write(file, reader(Path(file), task), masks, rejected)
        kept = sum(int(mask.sum()) for mask in masks.values())
        # A published training set may itself hold an unusable row; an evaluation set must be scored whole.
        complete &= kept == published or (split == "train" and kept + len(rejected) == published)
    return complete


def _read_corpus(job: Job, splits: SplitWriter) -> bool:
    files = [Path(file) for file in job.files["corpus"]]

    def rows() -> Rows:
        return (row for file in files for row in read_sentences(file))

    name = str(files[0].parent)
    tickets, rejected = splits.scan(name, rows())
    masks = draw_corpus(name, tickets, job.settings["train_rows"], job.settings["valid_rows"])
    splits.write(name, rows(), masks, rejected)
    return all(mask.sum() >= PUBLISHED_CORPUS_ROWS for mask in masks.values())


def draw_corpus(name: str, tickets: np.ndarray, train_rows: int, valid_rows: int) -> dict[str, np.ndarray]:
    """A corpus that is too small is shared out in the proportion asked for."""
    wanted = train_rows + valid_rows
    if len(tickets) < wanted:
        log.warning("%s has %d usable rows, fewer than the %d asked for", name, len(tickets), wanted)
        valid_rows = max(1, len(tickets) * valid_rows // wanted)
    held = hold_out(tickets, valid_rows)
    return {"train": lowest(tickets, train_rows, ~held), "valid": lowest(tickets, valid_rows)}


def _is_sample(file: Path) -> bool:
    """Whether a file lies in a folder marked as synthetic, or is a copy of one of the sample's files."""
    if any((folder / SAMPLE_MARKER).exists() for folder in file.resolve().parents[:3]):
        return True
    return any(filecmp.cmp(file, sample, shallow=False) for sample in SAMPLE_DATA.rglob(file.name))
