"""Arrow IPC files: written in record batches, read through a memory map."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from pipeline.jobs.manifest import check_version, damaged

FORMAT_VERSION = 1
_BATCH_ROWS = 1000


def _described(schema: pa.Schema, metadata: dict[str, Any]) -> pa.Schema:
    described = {"format_version": FORMAT_VERSION, **metadata}
    return schema.with_metadata({key: json.dumps(value) for key, value in described.items()})


class ShardWriter:
    """Streams rows to one file. `metadata` values are stored as JSON in the schema."""

    def __init__(self, path: Path, schema: pa.Schema, **metadata: Any) -> None:
        self._schema = _described(schema, metadata)
        self._writer = pa.ipc.new_file(str(path), self._schema)
        self._pending: list[dict[str, Any]] = []
        self.rows = 0

    def add(self, row: dict[str, Any]) -> None:
        self._pending.append(row)
        self.rows += 1
        if len(self._pending) == _BATCH_ROWS:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            self._writer.write_batch(pa.RecordBatch.from_pylist(self._pending, schema=self._schema))
            self._pending = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._flush()
        self._writer.close()


def _open(path: Path, mapped: bool = True) -> pa.ipc.RecordBatchFileReader:
    try:
        reader = pa.ipc.open_file(pa.memory_map(str(path)) if mapped else pa.OSFile(str(path)))
        version = int(reader.schema.metadata[b"format_version"])
    except (OSError, pa.ArrowInvalid, KeyError, TypeError) as error:
        raise damaged(path, error) from None
    check_version(path, version, FORMAT_VERSION)
    return reader


def _batches(path: Path, reader: pa.ipc.RecordBatchFileReader) -> Iterator[pa.RecordBatch]:
    for index in range(reader.num_record_batches):
        try:
            batch = reader.get_batch(index)
            batch.validate(full=True)
        except (OSError, pa.ArrowException) as error:
            raise damaged(path, error) from None
        yield batch


def stream_rows(
    paths: Sequence[Path], columns: Sequence[str] | None = None, start: int = 0, stop: int | None = None
) -> Iterator[dict[str, Any]]:
    """Rows `start` to `stop` of the files as Python values, with one record batch in memory at a time."""
    seen = 0
    for path in paths:
        for batch in _batches(path, _open(path, mapped=False)):
            if stop is not None and seen >= stop:
                return
            wanted = batch[max(start - seen, 0) : None if stop is None else stop - seen]
            seen += batch.num_rows
            yield from (wanted.select(columns) if columns else wanted).to_pylist()


class Shards:
    """Random access to the rows of several files of one schema, without copying them."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = list(paths)
        readers = [_open(path) for path in self.paths]
        self._hold(
            readers[0].schema,
            [batch for opened in zip(self.paths, readers, strict=True) for batch in _batches(*opened)],
        )

    @classmethod
    def in_memory(cls, rows: list[dict[str, Any]], schema: pa.Schema, **metadata: Any) -> Self:
        """For rows that are used once, and so are written to no file."""
        shards, schema = cls.__new__(cls), _described(schema, metadata)
        shards._hold(schema, [pa.RecordBatch.from_pylist(rows, schema=schema)])
        return shards

    def _hold(self, schema: pa.Schema, batches: list[pa.RecordBatch]) -> None:
        self.schema, self._batches = schema, batches
        self.metadata = {key.decode(): json.loads(value) for key, value in self.schema.metadata.items()}
        self._starts = np.cumsum([0, *(batch.num_rows for batch in self._batches)]).tolist()
        self._views: dict[tuple[int, str], tuple[np.ndarray, np.ndarray]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Shards, (self.paths,)  # A loader's worker maps the files itself.

    def __len__(self) -> int:
        return self._starts[-1]

    def take(self, column: str, rows: Sequence[int]) -> list[np.ndarray]:
        """The values of a column of numeric lists, as one read-only array for each row."""
        taken = []
        for row in rows:
            index = bisect_right(self._starts, row) - 1
            offsets, values = self._view(index, column)
            at = row - self._starts[index]
            taken.append(values[offsets[at] : offsets[at + 1]])
        return taken

    def lengths(self, column: str) -> np.ndarray:
        """The length of each row's list."""
        offsets = (batch.column(column).offsets for batch in self._batches)
        return np.concatenate([np.diff(_as_numpy(each)) for each in offsets])

    def values(self, column: str) -> list[Any]:
        return [value for batch in self._batches for value in batch.column(column).to_pylist()]

    def _view(self, index: int, column: str) -> tuple[np.ndarray, np.ndarray]:
        if (index, column) not in self._views:
            lists = self._batches[index].column(column)
            self._views[index, column] = _as_numpy(lists.offsets), _as_numpy(lists.values)
        return self._views[index, column]


def _as_numpy(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=True)
