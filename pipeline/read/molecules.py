"""Molecule files: SMILES lists, CSV, SDF and XYZ, plain or gzipped. Parsing checks their chemistry."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.read.lines import BadRow, Rejected, Row, Rows, clean_text, read_lines, require_columns
from pipeline.read.numbers import geometry, number
from pipeline.read.qm9 import PROPERTIES, smp_targets

# A record's first line, and a function that gives its row or raises BadRow.
_Records = Iterator[tuple[int, Callable[[], Row]]]
_Lines = list[tuple[int, str]]
# After its atoms, QM9's XYZ has a line each of frequencies, SMILES and InChI.
_QM9_TRAILER = 3


def read_molecules(path: Path, labels: Sequence[str] = ()) -> Rows:
    """`labels` names CSV columns or SDF properties. QM9's extended XYZ brings SMP's targets itself."""
    name = path.name.removesuffix(".gz")
    suffix = Path(name).suffix.lower()
    if suffix not in _FORMATS:
        raise PipelineError(
            f"{path} is in no known molecule format. Name it {', '.join(_FORMATS)}, or move it away."
        )
    for line, row in _FORMATS[suffix](path, labels):
        try:
            yield {"id": f"{name}:{line}", "source": f"{path}:{line}", "label": [], **row()}
        except BadRow as reason:
            yield Rejected(f"{path}:{line}", str(reason))


def _smiles_list(path: Path, labels: Sequence[str]) -> _Records:
    """A SMILES on each line, perhaps followed by a name; perhaps a header."""
    for line, text in read_lines(path):
        first = next(iter(text.split()), "")
        if first and not (line == 1 and first.lower() == "smiles"):
            yield line, partial(_smiles_row, first, [])


def _smiles_row(smiles: str, labels: Sequence[str]) -> Row:
    smiles = clean_text(smiles, "the SMILES")
    if not smiles.isascii() or " " in smiles:  # RDKit would read only a part of it.
        raise BadRow(f"the SMILES {smiles[:80]!r} holds a space or a character that is not ASCII")
    return {"smiles": smiles, "label": [number(label) for label in labels]}


def _table(path: Path, labels: Sequence[str]) -> _Records:
    records = _csv_records(path)
    header = [name.strip() for name in next(records, (0, None))[1] or []]
    wanted = [next((name for name in header if name.lower() == "smiles"), "smiles"), *labels]
    require_columns(path, wanted, header)

    def row(fields: list[str] | None) -> Row:
        if fields is None:
            raise BadRow("it has text after a closing quote")
        if len(fields) != len(header):
            raise BadRow(f"it has {len(fields)} fields where {len(header)} are expected")
        smiles, *values = (fields[header.index(name)] for name in wanted)
        return _smiles_row(smiles, values)

    return ((line, partial(row, fields)) for line, fields in records if fields != [])


def _csv_records(path: Path) -> Iterator[tuple[int, list[str] | None]]:
    """A quoted field may span lines, as ZINC250k's SMILES do. None stands for one badly quoted line."""
    reader = csv.reader((f"{text}\n" for _, text in read_lines(path)), strict=True)
    while True:
        line = reader.line_num + 1
        try:
            yield line, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if reader.line_num > line:  # It swallowed later rows, so they cannot be told apart.
                raise PipelineError(f"{path}:{line}: {error}. Close the quote in this row.") from None
            yield line, None


def _sdf(path: Path, labels: Sequence[str]) -> _Records:
    def row(lines: _Lines) -> Row:
        block, end, rest = "\n".join(text for _, text in lines).partition("\nM  END")
        if not end:
            raise BadRow("the record has no `M  END` line")
        properties = dict(re.findall(r"^>.*?<(.+?)>.*\n(.*)", rest, flags=re.MULTILINE))
        if missing := [label for label in labels if label not in properties]:
            raise BadRow(f"it has no property {missing[0]!r}")
        # Titles come in any encoding, and do not matter.
        molblock = f"{block}{end}\n".encode("ascii", "replace").decode()
        return {"molblock": molblock, "label": [number(properties[label]) for label in labels]}

    record: _Lines = []
    for line in read_lines(path):
        if line[1].startswith("$$$$"):
            yield (record or [line])[0][0], partial(row, record)
            record = []
        else:
            record.append(line)
    if any(text.strip() for _, text in record):
        yield record[0][0], partial(row, record)


def _xyz(path: Path, labels: Sequence[str]) -> _Records:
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
    if not is_qm9:
        return row
    targets = smp_targets([number(value) for value in comment[2:]], row["elements"])
    smiles = trailer[1][0] if len(trailer) > 1 else None
    return {**row, "id": f"gdb_{comment[1]}", "smiles": smiles, "label": targets}


_FORMATS = {
    ".smi": _smiles_list,
    ".smiles": _smiles_list,
    ".txt": _smiles_list,
    ".csv": _table,
    ".sdf": _sdf,
    ".mol": _sdf,
    ".xyz": _xyz,
}
