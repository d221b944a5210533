"""Unlabelled rows to pretrain on."""

from pathlib import Path
from typing import Any

from pipeline.read.lines import BadRow, Rejected, Rows, clean_text, read_lines, read_parquet
from pipeline.read.records import BLANK, Layout, read_records


def read_sentences(path: Path) -> Rows:
    """One sentence a line, as in the One Billion Word Benchmark, or its Parquet form."""
    if path.suffix == ".parquet":
        lines = ((number, row["text"] or "") for number, row in read_parquet(path, ["text"]))
    else:
        lines = ((number, line) for number, line in read_lines(path))
    name = path.name.removesuffix(".gz")
    for number, line in lines:
        if not line.strip():
            continue  # In running text a blank line is a break, not a row.
        try:
            yield {
                "id": f"{name}:{number}",
                "source": f"{path}:{number}",
                "text": [clean_text(line)],
                "label": [],
            }
        except BadRow as reason:
            yield Rejected(f"{path}:{number}", str(reason))


def read_own_corpus(path: Path, settings: dict[str, Any]) -> Rows:
    """Any format that a custom task takes."""
    for row in read_records(path, Layout(settings["domain"], None, [[settings["column"]]])):
        if "error" not in row:
            yield row | {"id": f"{path.name}:{row['id']}"}
        elif row["error"] != BLANK:
            yield Rejected(row["source"], row["error"])
