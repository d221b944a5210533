"""Molecule files: SMILES lists, CSV, SDF and XYZ, plain or gzipped. Parsing checks their chemistry."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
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
    return {"smiles": clean_text(smiles, "the SMILES"), "label": [number(label) for label in labels]}


def _table(path: Path, labels: Sequence[str]) -> _Records:
    reader = csv.reader((f"{text}\n" for _, text in read_lines(path)), strict=True)
    line = 1
    try:
        header = [name.strip() for name in next(reader, [])]
        wanted = [next((name for name in header if name.lower() == "smiles"), "smiles"), *labels]
        require_columns(path, wanted, header)

        def row(fields: list[str]) -> Row:
            if len(fields) != len(header):
                raise BadRow(f"it has {len(fields)} fields where {len(header)} are expected")
            smiles, *values = (fields[header.index(name)] for name in wanted)
            return _smiles_row(smiles, values)

        line = reader.line_num + 1
        for fields in reader:  # A quoted field may span lines, as ZINC250k's SMILES do.
            if fields:
                yield line, partial(row, fields)
            line = reader.line_num + 1
    except csv.Error as error:
        raise PipelineError(f"{path}:{line}: {error}. Look for an unbalanced quote in this row.") from None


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
    """One or several frames: a count, a comment, and a line for each atom."""
    lines = read_lines(path)
    for line, text in lines:
        if not text.strip():
            continue
        if not text.strip().isdecimal():
            raise PipelineError(
                f"{path}:{line}: expected a number of atoms and found {text[:40]!r}. "
                "Check the count of the frame before it."
            )
        comment = next(lines, (0, ""))[1].split()
        atoms = [fields.split() for _, fields in islice(lines, int(text))]
        is_qm9 = comment[:1] == ["gdb"] and len(comment) == 2 + PROPERTIES
        trailer = [fields.split() for _, fields in islice(lines, _QM9_TRAILER)] if is_qm9 else None
        yield line, partial(_xyz_row, int(text), comment, atoms, trailer)


def _xyz_row(count: int, comment: list[str], atoms: list[list[str]], trailer: list[list[str]] | None) -> Row:
    if len(atoms) < count or any(len(fields) < 4 for fields in atoms):
        raise BadRow(f"expected {count} lines, each with an element and three coordinates")
    row = geometry([fields[0] for fields in atoms], [value for fields in atoms for value in fields[1:4]])
    if trailer is None:
        return row
    smiles = trailer[1][0] if len(trailer) > 1 and trailer[1] else None
    targets = smp_targets([number(value) for value in comment[2:]], row["elements"])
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
