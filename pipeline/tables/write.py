"""Write a table as CSV, with its Markdown and LaTeX twins."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.jobs.atomic import atomic_file
from pipeline.jobs.manifest import read_manifest, table_record, write_json
from pipeline.jobs.stages import TABLE_SOURCE, source_digest
from pipeline.runs import Contrast
from pipeline.spreadsheet import inert
from pipeline.tables.axes import AXES, WHOLE
from pipeline.tables.counts import AllPieces
from pipeline.tables.finished import Keys
from pipeline.tables.gather import Table, data_table, relation_table, runs_table, score_table
from pipeline.tables.rates import choose_rates

# For each task: contrasts, or the names of a row and of the one that it is measured against.
Comparisons = Mapping[str, Sequence[Contrast | Sequence[str]]]
# The folder, among the tables, of those that have gaps.
PARTIAL = "partial"
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": ""}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "×": r"$\times$"}
)


def gather(
    name: str,
    runs: Sequence[str],
    pieces: dict[str, str],
    comparisons: Comparisons | None = None,
    keys: Keys = None,
    all_pieces: AllPieces = None,
    axes: tuple[str, ...] | None = None,
) -> Table:
    if name == "data":
        return data_table(pieces, all_pieces)
    chosen, notes = choose_rates(runs, keys)
    if keys is not None:
        kept = set(chosen)
        keys = [key for folder, key in zip(runs, keys, strict=True) if folder in kept]
    if comparisons is not None:
        from pipeline.tables.effects import effects_table  # SciPy takes a second to import.

        table = effects_table(chosen, comparisons, keys)
    elif name == "runs":
        table = runs_table(chosen, keys)
    else:
        scores = relation_table if read_manifest(Path(chosen[0]))["stage"] == "fcm" else score_table
        table = scores(chosen, pieces, keys, all_pieces, axes)
    table.notes += notes
    return table


def write_table(
    csv_file: str,
    runs: Sequence[str],
    pieces: dict[str, str],
    comparisons: Comparisons | None = None,
    keys: Keys = None,
    all_pieces: AllPieces = None,
) -> None:
    path = Path(csv_file)
    table = gather(path.stem, runs, pieces, comparisons, keys, all_pieces)
    table_record(path).unlink(missing_ok=True)  # After a kill, it must not vouch for another table.
    save_table(path, table)
    counted = pieces.values() if all_pieces is None else [folder for *_, folder in all_pieces]
    record = {
        "code": source_digest(TABLE_SOURCE),
        "inputs": {folder: read_manifest(Path(folder))["fingerprint"] for folder in [*runs, *counted]},
        "comparisons": comparisons,
        "keys": keys,
        "all_pieces": all_pieces,
    }
    with atomic_file(table_record(path)) as partial:
        write_json(partial, record)
    for outdated in (path.parent / PARTIAL).glob(f"{path.stem}.*"):
        outdated.unlink()


def save_table(path: Path, table: Table) -> None:
    texts = {
        ".csv": _inert_rows(table.rows).to_csv(index=False),
        ".md": as_markdown(table),
        ".tex": as_latex(table),
    }
    for suffix, text in texts.items():
        with atomic_file(path.with_suffix(suffix)) as partial:
            partial.write_text(text, encoding="utf-8")


def _inert_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Numbers are left alone: pandas 2 maps whole ones to floats where some are empty."""
    texts = [column for column in rows.columns if not pd.api.types.is_numeric_dtype(rows[column])]
    return rows.assign(**{column: rows[column].map(inert) for column in texts})


def _shown(value: Any) -> str:
    if isinstance(value, float) and not pd.isna(value):
        if 0 < abs(value) < 1e-3:
            return f"{value:.2e}"
        return f"{value:.4f}" if abs(value) < 100 else f"{value:.1f}"
    return "n/a" if isinstance(value, float) else "" if pd.isna(value) else str(value)


def shown_rows(table: Table) -> list[list[str]]:
    """The header, the rows and the baselines, as people read them."""
    columns = _shown_columns(table)
    has_sizes = "size" in table.axes or ("size" in table.rows and table.rows["size"].notna().any())

    def cell(row: dict[str, Any], column: str) -> str:
        if column in AXES and pd.isna(row[column]):
            return WHOLE if column == "size" and has_sizes else ""
        if row.get("missing") and pd.isna(row[column]):
            return "missing"
        names = (None if pd.isna(row[each]) else row[each] for each in columns[: 3 + len(table.axes)])
        spread, seeds = table.spreads.get((*names, column), (0, 1))
        if seeds < 2 or pd.isna(row[column]):
            return _shown(row[column])
        return f"{_shown(row[column])} ± {_shown(spread)} ({seeds})"

    rows = [*table.rows.to_dict("records"), *table.baselines.reindex(columns=columns).to_dict("records")]
    return [columns, *([cell(row, column) for column in columns] for row in rows)]


def _shown_columns(table: Table) -> list[str]:
    """In a CSV the axes come last, for the programs that read it. People want them before the scores."""
    others = [column for column in table.rows.columns if column not in table.axes]
    return [*others[:3], *table.axes, *others[3:]]


def _numeric(table: Table) -> list[bool]:
    return [pd.api.types.is_numeric_dtype(table.rows[column]) for column in _shown_columns(table)]


def _as_markdown_text(text: str) -> str:
    """An underscore inside a word means nothing in Markdown."""
    return re.sub(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _as_markdown_note(note: str) -> str:
    """A note may hold users' text. Only a word between backticks is meant as Markdown."""
    return re.sub(r"\\`([a-z]+)\\`", r"`\1`", _as_markdown_text(note))


def as_markdown(table: Table) -> str:
    grid = [[_as_markdown_text(cell) for cell in row] for row in shown_rows(table)]
    columns = [
        (max(3, *map(len, cells)), right)
        for cells, right in zip(zip(*grid, strict=True), _numeric(table), strict=True)
    ]
    lines = [
        [
            cell.rjust(width) if right else cell.ljust(width)
            for cell, (width, right) in zip(row, columns, strict=True)
        ]
        for row in grid
    ]
    lines.insert(1, ["-" * (width - 1) + (":" if right else "-") for width, right in columns])
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return body + "".join(f"\n{_as_markdown_note(note)}\n" for note in table.notes)


def as_latex(table: Table) -> str:
    def lines(rows: list[list[str]]) -> list[str]:
        return [" & ".join(cell.translate(_LATEX_ESCAPES) for cell in row) + r" \\" for row in rows]

    header, *rows = lines(shown_rows(table))
    baselines = [r"\midrule", *rows[len(table.rows) :]] if len(table.baselines) else []
    parts = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{tabular}{" + "".join("r" if right else "l" for right in _numeric(table)) + "}",
        r"\toprule",
        header,
        r"\midrule",
        *rows[: len(table.rows)],
        *baselines,
        r"\bottomrule",
        r"\end{tabular}",
        *(rf"\par{{\footnotesize {note.translate(_LATEX_ESCAPES)}}}" for note in table.notes),
    ]
    return "\n".join(parts) + "\n"
