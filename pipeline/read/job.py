"""The read job: validate a data set's files, draw its splits and store them as rows."""

from functools import partial
from glob import escape
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.jobs.job import Job
from pipeline.locations import SAMPLE_DATA
from pipeline.read.conll import read_conll
from pipeline.read.corpus import read_own_corpus, read_sentences
from pipeline.read.custom import read_custom
from pipeline.read.draw import hold_out, lowest
from pipeline.read.glue import read_glue
from pipeline.read.lines import Row, Rows, read_lines
from pipeline.read.molecules import read_molecules
from pipeline.read.relations import read_semeval
from pipeline.read.smp import read_qm9_corpus, read_smp
from pipeline.read.splits import Masks, SplitWriter, corpus_masks
from pipeline.shard.records import MOLECULE_ROW, RELATION_ROW, TEXT_ROW, TREE_ROW
from pipeline.tasks import PUBLISHED_CORPUS_ROWS, TASKS, Task

SAMPLE_MARKER = "SYNTHETIC"


def read_rows(job: Job, out: Path) -> dict[str, Any]:
    data = job.settings["data"]
    splits = SplitWriter(job, out, _schema(job.settings))
    details = {}
    if "custom" in job.settings:
        details = read_custom(job, splits, out)
    elif data == "smp":
        details = read_smp(job, splits, out)
    elif data == "qm9":
        read_qm9_corpus(job, splits, out)
    elif data in TASKS:
        _read_text_task(job, splits, TASKS[data])
    else:
        _read_corpus(job, splits)
    synthetic = any(_is_sample(Path(file)) for files in job.files.values() for file in files)
    if "custom" in job.settings:
        complete = not any(count["rejected"] for split, count in splits.counts.items() if split != "train")
    elif "corpus" in job.settings and _kept(splits) < job.settings["train_rows"] + job.settings["valid_rows"]:
        complete = True  # A user's own corpus, all of which is within the caps.
    else:
        complete = _is_complete(data, splits.counts)
    grade = "sample" if synthetic else "full" if complete else "subset"
    return {**details, "counts": splits.counts, "data": grade}


def _kept(splits: SplitWriter) -> int:
    return sum(count["kept"] for count in splits.counts.values())


def _schema(settings: dict[str, Any]) -> pa.Schema:
    if settings["domain"] == "molecule":
        return MOLECULE_ROW
    if settings["data"] == "semeval" or settings.get("custom", {}).get("kind") == "relation":
        return RELATION_ROW
    return TREE_ROW if settings.get("trees") else TEXT_ROW


def _content(row: Row) -> str:
    if "text" in row:
        return "\t".join(row["text"])
    if "molblock" in row:
        return row["molblock"].split("\n", 3)[-1]  # without its title, program and comment
    return row.get("smiles") or repr((row["elements"], row["positions"]))


def _read_text_task(job: Job, splits: SplitWriter, task: Task) -> None:
    def choose(split: str, tickets: np.ndarray) -> Masks:
        if split != "train":
            return {split: lowest(tickets, job.settings["eval_rows"])}
        if task.valid_split in task.published:
            return {split: lowest(tickets, job.settings["train_rows"])}
        held = hold_out(tickets, min(job.settings["held_out_rows"], max(1, len(tickets) // 10)))
        return {split: lowest(tickets, job.settings["train_rows"], ~held), task.valid_split: held}

    def read(split: str, file: Path) -> Rows:
        if task.kind == "relation":
            return read_semeval(file, task, first_id=1 if split == "train" else task.published["train"] + 1)
        return (read_conll if task.kind == "tagging" else read_glue)(file, task)

    for split in task.published:
        (file,) = job.files[split]
        splits.draw(file, partial(read, split, Path(file)), _content, partial(choose, split))


def _read_corpus(job: Job, splits: SplitWriter) -> None:
    files = [Path(file) for file in job.files["corpus"]]
    reader = read_sentences if job.settings["domain"] == "text" else read_molecules

    def read() -> Rows:
        for file in files:
            yield from read_own_corpus(file, job.settings) if "corpus" in job.settings else reader(file)

    name = job.settings.get("corpus") or str(files[0].parent)
    sizes = job.settings["train_rows"], job.settings["valid_rows"]
    splits.draw(name, read, _content, partial(corpus_masks, name, *sizes))


def _is_complete(data: str, counts: dict[str, dict[str, int]]) -> bool:
    """Whether the splits have the published sizes."""
    if data not in TASKS:
        return all(count["kept"] >= PUBLISHED_CORPUS_ROWS for count in counts.values())
    published = TASKS[data].published
    kept = {split: count["kept"] for split, count in counts.items()}
    train = sum(rows for split, rows in kept.items() if split == "train" or split not in published)
    # A very large training set may itself hold a blank row or two. An evaluation set must be scored whole.
    train_is_whole = 0 <= published["train"] - train <= min(counts["train"]["rejected"], train // 100_000)
    return train_is_whole and all(
        kept[split] == rows for split, rows in published.items() if split != "train"
    )


def _is_sample(file: Path) -> bool:
    """Whether a file lies below a folder marked as synthetic, or is a copy of one of the sample's files."""
    if any((folder / SAMPLE_MARKER).is_file() for folder in file.resolve().parents):
        return True
    samples = SAMPLE_DATA.rglob(escape(file.name.removesuffix(".gz")))
    return any(
        all(a == b for a, b in zip_longest(read_lines(file), read_lines(sample))) for sample in samples
    )
