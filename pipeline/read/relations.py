"""Sentences with two tagged entities: SemEval-2010 Task 8's text files, or the hub's Parquet files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.read.lines import BadRow, Rejected, Row, Rows, clean_text, read_lines, read_parquet
from pipeline.tasks import Task

_TAG = re.compile(r"(</?e[12]>)")
_ORDERS = (["<e1>", "</e1>", "<e2>", "</e2>"], ["<e2>", "</e2>", "<e1>", "</e1>"])
_FIRST_LINE = re.compile(r'\s*(\d+)\s+"?(.*?)"?\s*')

# A record's line, its id, its tagged sentence (None if the first line is malformed) and its label.
Record = tuple[int, str, str | None, Any]


def untag(tagged: str | None) -> Row:
    """The `text` without its tags, and as `mentions` the character offsets of e1 and then of e2."""
    parts = _TAG.split(clean_text(tagged))
    tags = parts[1::2]
    for tag in _ORDERS[0]:
        if tags.count(tag) != 1:
            raise BadRow(f"it has {tags.count(tag)} {tag} tags; mark one <e1>…</e1> and one <e2>…</e2>")
    if tags not in _ORDERS:
        raise BadRow(f"its tags come as {' '.join(tags)}; close each entity before the other opens")
    text, spans = "", []
    for part in parts[::2]:
        # A tag between two letters parts two words: `The<e1>staff</e1>`.
        if text[-1:].isalnum() and part[:1].isalnum():
            text += " "
        part = part.lstrip() if text[-1:] in ("", " ") else part
        spans.append((len(text) + len(part) - len(part.lstrip()), len(text) + len(part.rstrip())))
        text += part
    mentions = [spans[1], spans[3]] if tags == _ORDERS[0] else [spans[3], spans[1]]
    if any(start >= stop for start, stop in mentions):
        raise BadRow("an entity is empty; put a word between its tags")
    return {"text": [text.rstrip()], "mentions": [offset for span in mentions for offset in span]}


def read_semeval(path: Path, task: Task, first_id: int = 1) -> Rows:
    """The hub's files have no ids. Counting from `first_id` restores the official ones."""
    lines: dict[str, int] = {}
    records = _parquet_records(path, task, first_id) if path.suffix == ".parquet" else text_records(path)
    for line, key, sentence, label in records:
        try:
            row = record_row(sentence)
            if label not in task.labels:
                found = "no label" if label is None else f"the unknown label {label!r}"
                raise BadRow(f"it has {found}; expected Other, or a relation such as {task.labels[0]}")
            if lines.setdefault(key, line) != line:
                raise BadRow(f"its id {key} is also on line {lines[key]}")
            yield {"id": key, "source": f"{path}:{line}", "label": [task.labels.index(label)], **row}
        except BadRow as reason:
            yield Rejected(f"{path}:{line}", str(reason))


def record_row(sentence: str | None) -> Row:
    if sentence is None:
        raise BadRow("expected a number, a tab and a quoted sentence")
    return untag(sentence)


def looks_like_semeval(path: Path, encoding: str | None) -> bool:
    first = next((text for _, text in read_lines(path, encoding) if text.strip()), "")
    return bool(re.match(r'\s*\d+(\t| +")', first))


def text_records(path: Path, encoding: str | None = None) -> Iterator[Record]:
    """A numbered sentence, then its label and a comment. Any further line starts another record."""

    def record(lines: list[tuple[int, str]]) -> Record:
        first = _FIRST_LINE.fullmatch(lines[0][1])
        label = lines[1][1].strip() if len(lines) > 1 else None
        return (lines[0][0], first[1], first[2], label) if first else (lines[0][0], "", None, label)

    lines: list[tuple[int, str]] = []
    for number, text in read_lines(path, encoding):
        if text.lstrip().startswith("Comment"):
            continue
        if lines and (
            len(lines) == 2 or not text.strip() or _FIRST_LINE.fullmatch(text) or _TAG.search(text)
        ):
            yield record(lines)
            lines = []
        if text.strip():
            lines.append((number, text))
    if lines:
        yield record(lines)


def _parquet_records(path: Path, task: Task, first_id: int) -> Iterator[Record]:
    names = dict(enumerate(task.labels))
    for number, row in read_parquet(path, ["sentence", "relation"]):
        label = (
            names.get(row["relation"], row["relation"])
            if isinstance(row["relation"], int)
            else row["relation"]
        )
        yield number, str(first_id + number - 1), str(row["sentence"] or ""), label
