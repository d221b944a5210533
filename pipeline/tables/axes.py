"""The settings that may list several values, each of which then has its own rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from pipeline.runs import RunKey

# Each is a field of RunKey and a column.
AXES = ("network", "encoder", "size")
# How people read the size of the whole training split.
WHOLE = "all"


def varying(keys: Iterable[RunKey]) -> tuple[str, ...]:
    """The axes that have several values within one task. Two domains never share an encoder."""
    found = defaultdict(set)
    for key in keys:
        for axis, value in _values(key, AXES).items():
            found[key.task, axis].add(value)
    several = {axis for (_, axis), values in found.items() if len(values) > 1}
    return tuple(axis for axis in AXES if axis in several)


def _values(key: RunKey, axes: Sequence[str]) -> dict[str, Any]:
    """Those that apply. A size always does."""
    values = axis_values(key, axes).items()
    return {axis: value or WHOLE for axis, value in values if value or axis == "size"}


def axis_values(key: RunKey, axes: Sequence[str] = AXES) -> dict[str, Any]:
    return {axis: getattr(key, axis) for axis in axes}


def place(key: RunKey, axes: Sequence[str]) -> str:
    """Where on these axes a run lies, in words."""
    return ", ".join(f"{axis} {value}" for axis, value in _values(key, axes).items())


def placed(name: str, where: str) -> str:
    return f"{name} ({where})" if where else name


def with_whole_sizes(rows: pd.DataFrame) -> pd.DataFrame:
    """Beside an empty one, pandas would make the sizes floats."""
    return rows.astype({"size": "Int64"}) if "size" in rows else rows


def row_keys(rows: pd.DataFrame) -> list[RunKey]:
    """The axes of each row of one task's part of a table."""
    records = with_whole_sizes(rows.reindex(columns=list(AXES))).to_dict("records")
    return [
        RunKey("", "", **{str(axis): value for axis, value in each.items() if not pd.isna(value)})
        for each in records
    ]
