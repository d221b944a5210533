"""What all readers share: lines of plain or gzipped text, rows of Parquet, and rejections."""

import codecs
import gzip
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import PipelineError

# Python decodes an invalid byte to one of these code points under `surrogateescape`.
_ESCAPED_BYTES = frozenset(map(chr, range(0xDC80, 0xDD00)))


class Rejected(NamedTuple):
    """A row that cannot be used."""

    source: str
    reason: str


class BadRow(Exception):
    """Raised about one row, which is then rejected with this reason."""


Row = dict[str, Any]
Rows = Iterator[Row | Rejected]


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines without their endings. Only LF ends a line, since sentences may hold other breaks."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                if number == 1 and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise PipelineError(f"{path} is UTF-16. Save it as UTF-8.")
                if number == 1 and not line.endswith(b"\n") and b"\r" in line.strip():
                    raise PipelineError(f"{path} ends its lines with CR alone. Save it with LF or CRLF.")
                encoding = "utf-8-sig" if number == 1 else "utf-8"
                yield number, line.decode(encoding, "surrogateescape").rstrip("\r\n")
    except (OSError, EOFError, zlib.error) as error:
        raise PipelineError(f"cannot read {path}: {error}. Replace it with an intact copy.") from None


def read_parquet(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, Row]]:
    """Rows, numbered from 1."""
    try:
        with pq.ParquetFile(path) as file:
            require_columns(path, columns, file.schema_arrow.names)
            batches = file.iter_batches(batch_size=1000, columns=list(columns), use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), start=1)
    except (OSError, pa.ArrowException) as error:
        raise PipelineError(f"cannot read {path}: {error}. Replace it with an intact copy.") from None


def require_columns(path: Path, wanted: Sequence[str], found: Sequence[str]) -> None:
    if missing := [name for name in wanted if name not in found]:
        listed = ", ".join(repr(name[:40]) for name in found[:30])
        raise PipelineError(
            f"{path} has no column {missing[0]!r}. Its columns are {listed}. "
            "Check that it is the right file and that it has its header."
        )


def clean_text(text: str | None, what: str = "the text") -> str:
    """The text with single spaces between words, so that the parser makes no word of white space."""
    cleaned = " ".join((text or "").split())
    if not cleaned:
        raise BadRow(f"{what} is blank")
    if not cleaned.isascii() and not _ESCAPED_BYTES.isdisjoint(cleaned):
        raise BadRow(f"{what} is not valid UTF-8; save the file as UTF-8")
    return cleaned
