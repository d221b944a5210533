"""A user's file of any format as rows, for a task, a corpus or a prediction.

A row has as `given` its input, and as `raw` its labels, as the file spells them.
An unusable row has an `error`.
"""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from pipeline.domain import all_domains, domain_named
from pipeline.errors import PipelineError
from pipeline.read.encoding import suffix_of
from pipeline.read.lines import BadRow, Row, read_lines
from pipeline.read.reader import Layout, Reader, Records
from pipeline.read.tabular import TABLE_SUFFIXES, Record, locate, open_table

BLANK = "the row is blank"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


def read_records(path: Path, layout: Layout) -> Iterator[Row]:
    """Blank rows at the end of a file are no rows."""
    if not path.is_file():
        raise PipelineError(f"{path} is not a file. Check its path, which starts at {Path.cwd()}.")
    blanks: list[Row] = []
    for line, given, make in _records(path, layout):
        row = {"id": str(line), "source": f"{path}:{line}", "given": given} | attempt(make)
        if row.get("error") == BLANK:
            blanks.append(row)
        else:
            yield from blanks
            yield row
            blanks = []


def attempt(make: Callable[[], Row]) -> Row:
    try:
        return {"label": [], "raw": [], **make()}
    except BadRow as reason:
        return {"error": str(reason)}


def input_row(layout: Layout, values: Sequence[Any]) -> Row:
    """A row from the values of its input columns."""
    return _reader(layout.domain).input_row(layout, [None if _is_missing(each) else each for each in values])


@cache
def _reader(domain: str) -> Reader:
    return domain_named(domain).reader()


def _is_missing(value: Any) -> bool:
    """NaN, or pandas' NA or NaT, without importing pandas."""
    return (isinstance(value, float) and value != value) or type(value).__name__ in ("NAType", "NaTType")


def as_text(value: Any) -> str | None:
    if isinstance(value, list | tuple | dict | bytes):
        raise BadRow(f"expected text, but found {str(value)[:40]}")
    return None if value is None else str(value)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(
        re.match(r"""\s*\[\s*['"\d].*\]\s*$""", str(value), re.DOTALL)
    )


def as_words(value: Any) -> list[Any]:
    """A list, its printed form as Python or NumPy has it, or items between spaces."""
    if isinstance(value, list | tuple):
        return list(value)
    if is_list(value):
        if re.fullmatch(r"\s*\[[\d\s]+\]\s*", value):
            return [int(item) for item in re.findall(r"\d+", value)]
        try:
            if not re.sub(_QUOTED, "", value).strip()[1:-1].strip():  # Python would join these strings.
                return [ast.literal_eval(item) for item in re.findall(_QUOTED, value)]
            if isinstance(parsed := ast.literal_eval(value.strip()), list):
                return parsed
        except (ValueError, SyntaxError, MemoryError, RecursionError):
            pass
    return (as_text(value) or "").split()


def _records(path: Path, layout: Layout) -> Records:
    suffix, own = suffix_of(path), domain_named(layout.domain).suffixes
    if suffix not in own and any(suffix in other.suffixes for other in all_domains()):
        raise PipelineError(f"{path} has the wrong format for {layout.domain} input. Give another file.")
    return _reader(layout.domain).records(path, layout)


def must_be_table(path: Path, layout: Layout) -> bool:
    """Whether a file that lacks the columns is at fault, rather than in a format without any."""
    return suffix_of(path) in TABLE_SUFFIXES or bool(layout.labels) or layout.named


def table_records(path: Path, layout: Layout) -> Records:
    table = open_table(path, [[*names, *layout.labels] for names in layout.inputs], layout.dialect)

    def row(record: Record, inputs: list[Any]) -> Row:
        if not isinstance(record.values, list):
            raise BadRow(record.values or BLANK)
        return input_row(layout, inputs) | {"raw": record.values[len(inputs) :], "delimiter": table.delimiter}

    def records() -> Records:
        for record in table.records:
            values = record.values if isinstance(record.values, list) else []
            inputs = values[: len(values) - len(layout.labels)]
            yield record.line, inputs, partial(row, record, inputs)

    return records()


def line_records(path: Path, layout: Layout, input_of: Callable[[str], str]) -> Records:
    """One input on each line."""
    layout = replace(layout, parted=False)

    def row(text: str) -> Row:
        if not text:
            raise BadRow(BLANK)
        return input_row(layout, [text])

    for line, text in read_lines(path, layout.dialect.encoding):
        yield line, [input_of(text)], partial(row, input_of(text))


def named_records(
    path: Path, layout: Layout, records: Callable[[], Iterator[tuple[int, Callable[[], Row]]]], what: str
) -> Records:
    """For formats whose records name their own labels. A record may lack one, but not the whole file."""
    names = []
    if layout.labels:
        found = list(dict.fromkeys(key for _, make in records() for key in attempt(make).get("fields", ())))
        names = [found[at] for at in locate(path, [layout.labels], found, what)]

    def row(made: Row) -> Row:
        if "error" in made:
            raise BadRow(made["error"])
        missing = ["O"] * len(made["tokens"]) if layout.kind == "tagging" else None
        return made | {"raw": [made["fields"].get(name, missing) for name in names], "label": []}

    for line, make in records():
        made = attempt(make)
        yield line, made.get("text") or [made.get("title")], partial(row, made)
