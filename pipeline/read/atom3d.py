"""ATOM3D's LMDB container, and its SMP records."""

import gzip
import json
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import lmdb

from pipeline.errors import PipelineError
from pipeline.read.lines import BadRow, Row
from pipeline.read.numbers import geometry, number
from pipeline.read.qm9 import Record, in_table_units
from pipeline.tasks import TASKS

_FOLDERS = {"train": "train", "valid": "val", "test": "test"}


def lmdb_records(file: Path, name: str | None = None) -> Iterator[Record]:
    """The records of a `data.mdb`, which messages call `name`. One that cannot be decoded fails as a row."""
    name = name or str(file)
    try:
        with lmdb.open(str(file), subdir=False, readonly=True, lock=False) as store:
            # A cut file would end the process with a bus error when its missing pages are mapped.
            if file.stat().st_size < (store.info()["last_pgno"] + 1) * store.stat()["psize"]:
                raise ValueError("the file is cut short")
            with store.begin() as reading:
                form = reading.get(b"serialization_format", b"json").decode()
                if form != "json":
                    raise PipelineError(
                        f"{name} stores its records as {form}. Only ATOM3D's default, json, is read."
                    )
                for index in range(int(reading.get(b"num_examples", b"no num_examples"))):
                    yield _record(reading.get(str(index).encode(), b""), f"{name}:{index}")
    except (lmdb.Error, ValueError) as error:
        raise PipelineError(f"{name} is no ATOM3D LMDB: {error}. Replace it with an intact copy.") from None


def _record(stored: bytes, source: str) -> Record:
    try:
        fields = json.loads(gzip.decompress(stored))
        key = str(fields["id"])
        if not isinstance(fields.get("smiles"), str):
            fields["smiles"] = None
        return Record(key, source, (fields["smiles"] or source,), partial(_smp_row, fields))
    except (OSError, EOFError, ValueError, KeyError, TypeError, zlib.error):
        return Record(source, source, (), partial(_smp_row, {}))


def atoms_of(fields: dict[str, Any]) -> Row:
    """The record's own `bonds` are not used: they follow the SMILES's atom order, not that of `atoms`."""
    try:
        columns, data = fields["atoms"]["columns"], fields["atoms"]["data"]
        element, axes = columns.index("element"), [columns.index(axis) for axis in "xyz"]
        return geometry([atom[element] for atom in data], [atom[axis] for atom in data for axis in axes])
    except (KeyError, ValueError, TypeError, IndexError):
        raise BadRow("the record is damaged, or has no table of atoms") from None


def _smp_row(fields: dict[str, Any]) -> Row:
    atoms, labels, targets = atoms_of(fields), fields.get("labels"), len(TASKS["smp"].labels)
    labels = labels if isinstance(labels, list) else []
    if len(labels) != targets:
        raise BadRow(f"it has {len(labels)} labels where SMP has {targets}")
    return {
        **atoms,
        "smiles": fields.get("smiles"),
        "label": in_table_units([number(value) for value in labels]),
    }


def unpack_splits(archive: Path, scratch: Path) -> dict[str, Path]:
    """The three LMDBs of SMP's archive, wherever they lie in it."""
    found = {}
    try:
        with tarfile.open(archive, "r|*") as tar:
            for entry in tar:
                for split, folder in _FOLDERS.items():
                    if Path(entry.name).parts[-2:] == (folder, "data.mdb") and (
                        content := tar.extractfile(entry)
                    ):
                        found[split] = scratch / f"{split}.mdb"
                        with found[split].open("wb") as file:
                            shutil.copyfileobj(content, file)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise PipelineError(f"cannot read {archive}: {error}. Replace it with an intact copy.") from None
    if missing := [folder for split, folder in _FOLDERS.items() if split not in found]:
        raise PipelineError(
            f"{archive} holds no {missing[0]}/data.mdb. Replace it with ATOM3D's SMP-random.tar.gz."
        )
    return {split: found[split] for split in _FOLDERS}
