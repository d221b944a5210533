"""GLUE tasks, from the original TSV files or the hub's Parquet files."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pipeline.read.lines import (
    BadRow,
    Rejected,
    Row,
    Rows,
    clean_text,
    read_lines,
    read_parquet,
    require_columns,
)
from pipeline.tasks import GLUE_FILES, Task

_COLA_FIELDS = 4
_HIGHEST_SIMILARITY = 5

_Fields = Iterator[tuple[int, Sequence[Any] | str]]


def read_glue(path: Path, task: Task) -> Rows:
    from_hub = path.suffix == ".parquet"
    for number, fields in _parquet_fields(path, task) if from_hub else _tsv_fields(path, task):
        source = f"{path}:{number}"
        try:
            if isinstance(fields, str):
                raise BadRow(fields)
            yield _row(str(number), source, fields, task, from_hub)
        except BadRow as reason:
            yield Rejected(source, str(reason))


def _row(number: str, source: str, fields: Sequence[Any], task: Task, from_hub: bool) -> Row:
    *texts, label = fields
    names = ["the text"] if len(texts) == 1 else ["the first sentence", "the second sentence"]
    return {
        "id": number,
        "source": source,
        "text": [clean_text(text, name) for text, name in zip(texts, names, strict=True)],
        "label": [_score(label) if task.kind == "regression" else _class_index(label, task, from_hub)],
    }


def _parquet_fields(path: Path, task: Task) -> _Fields:
    columns = [*GLUE_FILES[task.name].hub_text, "label"]
    for number, row in read_parquet(path, columns):
        yield number, [row[column] for column in columns]


def _tsv_fields(path: Path, task: Task) -> _Fields:
    """Each line's texts and label, or what is wrong with it. Quotes mean nothing in these files."""
    files = GLUE_FILES[task.name]
    wanted = [*files.text, files.label]
    lines = read_lines(path)
    if isinstance(files.label, int):
        width, positions = _COLA_FIELDS, [int(column) for column in wanted]
    else:
        header = next(lines, (0, ""))[1].split("\t")
        require_columns(path, [str(column) for column in wanted], header)
        width, positions = len(header), [header.index(str(column)) for column in wanted]
    for number, line in lines:
        fields = line.split("\t")
        if len(fields) == width:
            yield number, [fields[position] for position in positions]
        elif line.strip():
            yield number, f"it has {len(fields)} tab-separated fields where {width} are expected"
        else:
            yield number, "the line is blank"


def _class_index(label: Any, task: Task, from_hub: bool) -> int:
    if from_hub and isinstance(label, int):
        if 0 <= label < len(task.labels):
            return label
        raise BadRow(f"unknown label {label}; expected 0 to {len(task.labels) - 1}")
    if str(label).strip() not in task.labels:
        raise BadRow(f"unknown label {label!r}; expected one of {', '.join(task.labels)}")
    return task.labels.index(str(label).strip())


def _score(label: Any) -> float:
    try:
        score = float(label)
    except (TypeError, ValueError):
        score = math.nan
    if not 0 <= score <= _HIGHEST_SIMILARITY:
        raise BadRow(f"the score {label!r} is not a number from 0 to {_HIGHEST_SIMILARITY}")
    # The hub's float32 and the TSV's decimals then give the same number.
    return round(score, 6)
