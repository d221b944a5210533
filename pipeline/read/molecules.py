"""Molecule files: SMILES lists, CSV, SDF and XYZ, plain or gzipped. Parsing checks their chemistry."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError
from pipeline.read.encoding import suffix_of
from pipeline.read.lines import BadRow, Rejected, Row, Rows, clean_text, read_lines
from pipeline.read.numbers import geometry, number
from pipeline.read.qm9 import PROPERTIES, smp_targets
from pipeline.read.tabular import TABLE_SUFFIXES, Dialect, open_table
from pipeline.tasks import TASKS

MAX_SMILES_CHARACTERS = 10_000
_LISTS = (".smi", ".smiles", ".txt")
# A record's first line, and a function that gives its row or raises BadRow.
_Records = Iterator[tuple[int, Callable[[], Row]]]
_Lines = list[tuple[int, str]]
# After its atoms, QM9's XYZ has a line each of frequencies, SMILES and InChI.
_QM9_TRAILER = 3


def read_molecules(path: Path, labels: Sequence[str] = ()) -> Rows:
    """`labels` names CSV columns or SDF properties. QM9's extended XYZ brings SMP's targets itself."""
    suffix, name = suffix_of(path), path.name.removesuffix(".gz")
    if suffix in STRUCTURE_FORMATS:
        records = STRUCTURE_FORMATS[suffix](path)
    elif suffix in TABLE_SUFFIXES:
        records = _table(path, labels)
    elif suffix in _LISTS:
        records = _smiles_list(path)
    else:
        known = ", ".join([*_LISTS, ".csv", *STRUCTURE_FORMATS])
        raise PipelineError(f"{path} is in no known molecule format. Name it {known}, or move it away.")
    for line, make in records:
        try:
            row = {"id": f"{name}:{line}", "source": f"{path}:{line}", "label": [], **make()}
            fields = row.pop("fields", {})
            if labels and suffix not in (".xyz", *_LISTS):
                if missing := [label for label in labels if label not in fields]:
                    raise BadRow(f"it has no property {missing[0]!r}")
                row["label"] = [number(fields[label]) for label in labels]
            yield row
        except BadRow as reason:
            yield Rejected(f"{path}:{line}", str(reason))


def _smiles_list(path: Path) -> _Records:
    """A SMILES on each line, perhaps followed by a name; perhaps a header."""
    for line, text in read_lines(path):
        first = next(iter(text.split()), "")
        if first and not (line == 1 and first.lower() == "smiles"):
            yield line, partial(smiles_row, first)


def smiles_row(smiles: str | None) -> Row:
    smiles = clean_text(smiles, "the SMILES")
    if not smiles.isascii() or " " in smiles:  # RDKit would read only a part of it.
        raise BadRow(f"the SMILES {smiles[:80]!r} holds a space or a character that is not ASCII")
    if len(smiles) > MAX_SMILES_CHARACTERS:
        raise BadRow(f"the SMILES is longer than {MAX_SMILES_CHARACTERS} characters")
    return {"smiles": smiles}


def _table(path: Path, labels: Sequence[str]) -> _Records:
    def row(values: list[Any] | str) -> Row:
        if isinstance(values, str):
            raise BadRow(values)
        return smiles_row(str(values[0] or "")) | {"fields": dict(zip(labels, values[1:], strict=True))}

    records = open_table(path, [["smiles", *labels]], Dialect()).records
    return ((line, partial(row, values)) for line, values in records if values)


def _sdf(path: Path) -> _Records:
    def row(lines: _Lines) -> Row:
        block, end, rest = "\n".join(text for _, text in lines).partition("\nM  END")
        if not end:
            raise BadRow("the record has no `M  END` line")
        properties = dict(re.findall(r"^>.*?<(.+?)>.*\n(.*)", rest, flags=re.MULTILINE))
        # Titles come in any encoding, and do not matter.
        molblock = f"{block}{end}\n".encode("ascii", "replace").decode()
        return {"molblock": molblock, "title": _title(lines[0][1]), "fields": properties}

    record: _Lines = []
    for line in read_lines(path):
        if line[1].startswith("$$$$"):
            yield (record or [line])[0][0], partial(row, record)
            record = []
        else:
            record.append(line)
    if any(text.strip() for _, text in record):
        yield record[0][0], partial(row, record)


def _xyz(path: Path) -> _Records:
    """One or several frames: a count, a comment, and a line for each atom. Any lone count opens a frame."""
    frame: _Lines = []
    for line, text in read_lines(path):
        is_comment = len(frame) == 1
        if frame and text.strip().isdecimal() and not is_comment:
            yield frame[0][0], partial(_xyz_row, frame)
            frame = []
        if text.strip() or is_comment:
            frame.append((line, text))
    if frame:
        yield frame[0][0], partial(_xyz_row, frame)


def _xyz_row(frame: _Lines) -> Row:
    if len(frame) < 2 or not frame[0][1].strip().isdecimal():
        raise BadRow("expected a number of atoms, and then a comment line")
    count, (comment, *body) = int(frame[0][1]), (text.split() for _, text in frame[1:])
    atoms, trailer = body[:count], body[count:]
    is_qm9 = comment[:1] == ["gdb"] and len(comment) == 2 + PROPERTIES
    surplus = len(trailer) > (_QM9_TRAILER if is_qm9 else 0)
    if len(atoms) < count or surplus or any(len(fields) < 4 for fields in atoms):
        raise BadRow(f"expected {count} lines, each with an element and three coordinates")
    row = geometry([fields[0] for fields in atoms], [value for fields in atoms for value in fields[1:4]])
    row["title"] = _title(frame[1][1])
    if not is_qm9:
        pairs = re.findall(r'([^\s=]+)\s*=\s*("[^"]*"|\S+)', frame[1][1])  # extended XYZ
        return row | {"fields": {key: value.strip('"') for key, value in pairs}}
    targets = smp_targets([number(value) for value in comment[2:]], row["elements"])
    smiles = trailer[1][0] if len(trailer) > 1 else None
    fields = dict(zip(TASKS["smp"].labels, targets, strict=True))
    return {**row, "id": f"gdb_{comment[1]}", "smiles": smiles, "label": targets, "fields": fields}


def _title(line: str) -> str:
    return " ".join(line.encode("utf-8", "replace").decode().split())


# Their rows also have a `title`, and as `fields` the record's named values.
STRUCTURE_FORMATS = {".sdf": _sdf, ".mol": _sdf, ".xyz": _xyz}
