"""Whether a row that holds a column's name is the header. One name alone may be a title, or in a text."""

from collections.abc import Callable, Sequence
from typing import Any

Rows = Sequence[Sequence[Any]]


def plain_name(name: Any) -> str:
    return " ".join(str("" if name is None else name).split()).casefold()


def filled(row: Sequence[Any]) -> int:
    return sum(bool(plain_name(value)) for value in row)


def is_header(rows: Rows, at: int, has_name: Callable[[Sequence[Any]], bool], is_table: bool) -> bool:
    """`rows` are the file's first that are not blank. Unless `is_table`, it may have a text on each line."""
    if filled(rows[at]) == 1:
        is_title = any(has_name(rows[i]) and heads_columns(rows, i) for i in range(at + 1, len(rows)))
        return not is_title and (is_table or at == 0)
    if _is_data(rows, at):
        return False
    return is_table or (_fit(rows, 0) > 0.5 if at == 0 else len(rows) > at + 3 and heads_columns(rows, at))


def heads_columns(rows: Rows, at: int) -> bool:
    """Whether it has several names, above rows that are nearly all as wide."""
    return filled(rows[at]) > 1 and at + 1 < len(rows) and _fit(rows, at) > 0.8


def _fit(rows: Rows, at: int) -> float:
    """The share of the rows below that are as wide."""
    below = rows[at + 1 :]
    return sum(len(row) == len(rows[at]) for row in below) / len(below) if below else 1.0


def _is_data(rows: Rows, at: int) -> bool:
    """It stands below two rows as full as itself, or below one and holds a number."""
    needed = 1 if any(plain_name(value).isdecimal() for value in rows[at]) else 2
    return at >= needed and all(filled(row) >= filled(rows[at]) for row in rows[at - needed : at])
