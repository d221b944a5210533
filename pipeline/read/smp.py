"""The SMP task's splits, and a pretraining corpus drawn from its training split. Rows are joined by id."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import PipelineError
from pipeline.jobs.job import Job
from pipeline.read.atom3d import lmdb_records, unpack_splits
from pipeline.read.draw import lowest, ticket
from pipeline.read.lines import BadRow, Rejected, Row, read_lines
from pipeline.read.qm9 import Record, qm9pack_records
from pipeline.read.rejections import refuse_if_mostly_bad
from pipeline.read.splits import SplitWriter, corpus_masks
from pipeline.specs.preparing import CorpusRows, DrawnRows, TaskRows

SPLITS = ("train", "valid", "test")


class _Smp(NamedTuple):
    name: str
    records: Callable[[], Iterator[Record]]
    # For each split, its ids and where each is listed.
    members: dict[str, dict[str, str]]


def read_smp(job: Job, splits: SplitWriter, out: Path) -> dict[str, Any]:
    spec = TaskRows.of(job)
    with _open(job, out) as smp:
        chosen = {}
        for split, members in smp.members.items():
            drawn = lowest(_tickets(list(members)), spec.train_rows if split == "train" else spec.eval_rows)
            chosen[split] = {
                key: source for (key, source), take in zip(members.items(), drawn, strict=True) if take
            }
        lost: list[Rejected] = []

        def rows() -> Iterator[tuple[str, Row | Rejected]]:
            for split, row in _rows(smp, chosen):
                lost.extend([row] if isinstance(row, Rejected) else [])
                yield split, row
            refuse_if_mostly_bad(
                smp.name, sum(map(len, chosen.values())) - len(lost), lost, job.options["max_rejected"]
            )

        splits.write(smp.name, SPLITS, rows())
    split_name = "ATOM3D's official split" if spec.split == "official" else "a seeded 80/10/10 split"
    return {"split": spec.split, "note": f"{smp.name} with {split_name}"}


def read_qm9_corpus(job: Job, splits: SplitWriter, out: Path) -> None:
    """QM9 holds some compounds twice, so a training molecule is also left out if its twin is evaluated."""
    spec = CorpusRows.of(job)
    with _open(job, out) as smp:
        names = {record.id: record.names for record in smp.records()}
        evaluated = {
            name for split in SPLITS[1:] for key in smp.members[split] for name in names.get(key, ())
        }
        allowed = [key for key in smp.members["train"] if key in names and evaluated.isdisjoint(names[key])]
        masks = corpus_masks(smp.name, spec.train_rows, spec.valid_rows, _tickets(allowed))
        chosen = {
            split: {allowed[at]: smp.name for at in np.flatnonzero(mask)} for split, mask in masks.items()
        }
        splits.write(smp.name, list(masks), _rows(smp, chosen, label=[]))


def _tickets(ids: list[str], salt: str = "") -> np.ndarray:
    return np.array([ticket(salt + key) for key in ids], dtype=np.uint64)


def _rows(smp: _Smp, chosen: dict[str, dict[str, str]], **fixed: Any) -> Iterator[tuple[str, Row | Rejected]]:
    pending = {key: split for split, members in chosen.items() for key in members}
    for record in smp.records():
        if split := pending.pop(record.id, None):
            try:
                yield split, {"id": record.id, "source": record.source, **record.row(), **fixed}
            except BadRow as reason:
                yield split, Rejected(record.source, str(reason))
    for key, split in pending.items():
        yield split, Rejected(chosen[split][key], f"{key} is not in {smp.name}")


@contextmanager
def _open(job: Job, out: Path) -> Iterator[_Smp]:
    for paths in job.files.values():
        if len(paths) > 1:
            raise PipelineError(
                f"SMP could be {' or '.join(paths)}. Move all but one out of the data folder."
            )
    spec = DrawnRows.of(job)
    files = {role: Path(paths[0]) for role, paths in job.files.items()}
    if spec.source == "atom3d":
        with TemporaryDirectory(dir=out) as scratch:
            archive = files.get("archive")
            stores = unpack_splits(archive, Path(scratch)) if archive else files
            read = {
                split: partial(lmdb_records, stores[split], f"{archive}/{split}" if archive else None)
                for split in SPLITS
            }
            members = _members(
                {split: ((each.id, each.source) for each in read[split]()) for split in SPLITS}
            )
            yield _Smp(
                "ATOM3D's SMP", lambda: (record for split in SPLITS for record in read[split]()), members
            )
    elif spec.split == "official":
        yield _Smp(
            "qm9pack", qm9pack_records, _members({split: _listed_ids(files[split]) for split in SPLITS})
        )
    else:
        everything = [(record.id, record.source) for record in qm9pack_records()]
        order = np.argsort(_tickets([key for key, _ in everything], salt="split"))
        parts = np.split(order, [len(order) * 8 // 10, len(order) * 9 // 10])
        members = {
            split: dict(everything[at] for at in part) for split, part in zip(SPLITS, parts, strict=True)
        }
        yield _Smp("qm9pack", qm9pack_records, members)


def _listed_ids(path: Path) -> Iterator[tuple[str, str]]:
    return ((text.strip(), f"{path}:{line}") for line, text in read_lines(path) if text.strip())


def _members(listed: dict[str, Iterator[tuple[str, str]]]) -> dict[str, dict[str, str]]:
    members: dict[str, dict[str, str]] = {split: {} for split in listed}
    for split, ids in listed.items():
        for key, source in ids:
            if earlier := next((each[key] for each in members.values() if key in each), None):
                raise PipelineError(
                    f"{source}: {key} is also at {earlier}. A molecule can be listed only once."
                )
            members[split][key] = source
    return members
