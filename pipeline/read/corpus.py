"""Unlabelled text with one sentence a line, as in the One Billion Word Benchmark, or its Parquet form."""

from pathlib import Path

from pipeline.read.lines import BadRow, Rejected, Rows, clean_text, read_lines, read_parquet


def read_sentences(path: Path) -> Rows:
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
