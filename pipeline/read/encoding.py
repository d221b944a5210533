"""How a text file is encoded, and how it ends its lines."""

import codecs
import gzip
import re
from functools import lru_cache
from pathlib import Path
from typing import IO, cast

from pipeline.errors import PipelineError
from pipeline.jobs.process import log

_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BLOCK_BYTES = 1 << 20
_HIGH_RUN = re.compile(rb"[\x80-\xff]+")


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def suffix_of(path: Path) -> str:
    """In lower case, and without `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def text_form(path: Path, encoding: str | None) -> tuple[str, str]:
    """The encoding, found out unless it is given, and the character that ends a line."""
    status = path.stat()
    return _text_form(path, encoding, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=64)
def _text_form(path: Path, encoding: str | None, state: object) -> tuple[str, str]:
    with open_bytes(path) as file:
        start = file.read(_BLOCK_BYTES)
        encoding = encoding or _marked(start) or _wide(path, start) or _narrow(path, start, file)
    text = start.decode(encoding, "replace")
    return encoding, "\r" if text.count("\r") > 10 * text.count("\n") and not text.count("\r\n") else "\n"


def _marked(start: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None)


def _wide(path: Path, start: bytes) -> str | None:
    """UTF-16 without its mark has a zero in every other byte of Latin text."""
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 100:
        return "utf-16-le" if odd > even else "utf-16-be"
    if 0 in start[:4096] or start.startswith((b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"%PDF")):
        raise PipelineError(
            f"{path} is no text file. Give it the suffix of its real format (.gz, .xlsx or .parquet), "
            "or save it as CSV."
        )
    return None


def _narrow(path: Path, block: bytes, file: IO[bytes]) -> str:
    """One character of valid UTF-8 decides for it, since other text is hardly ever valid by chance."""
    runs = long_runs = 0
    example = b""
    while block:
        block += file.readline(_BLOCK_BYTES)
        for run in () if block.isascii() else _HIGH_RUN.finditer(block):
            if "\ufffd" not in run[0].decode("utf-8", "replace") and not _by_chance(block, run):
                return "utf-8"
            runs, long_runs = runs + 1, long_runs + (len(run[0]) > 3)
            example = example or block[max(run.start() - 15, 0) : run.end() + 15]
        block = file.read(_BLOCK_BYTES)
    if not runs:
        return "utf-8"
    shown = " ".join(example.decode("cp1252", "replace").split())
    # Western words have an accent here and there. Other scripts have nothing else.
    if long_runs > runs / 5:
        raise PipelineError(
            f"{path} is neither UTF-8 nor Windows-1252, in which it reads {shown!r}. "
            "Save it as UTF-8, or name its encoding."
        )
    log.warning("%s is not UTF-8. It is read as Windows-1252: %r", path, shown)
    return "cp1252"


def _by_chance(block: bytes, run: re.Match[bytes]) -> bool:
    """In Windows-1252, the end of `“CAFÉ”` is valid UTF-8."""
    return (
        run[0][1:] in (b"\x92", b"\x94")
        and run[0][0] != 0xC3
        and block[run.start() - 1 : run.start()].isupper()
    )
