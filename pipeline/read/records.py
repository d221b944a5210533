"""A user's file of any format as rows, for a task, a corpus or a prediction.

A row has as `given` its input, and as `raw` its labels, as the file spells them.
An unusable row has an `error`.
"""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError
from pipeline.read.conll import column_sentences
from pipeline.read.conllu import conllu_row, conllu_sentences
from pipeline.read.encoding import suffix_of
from pipeline.read.lines import BadRow, Row, clean_text, read_lines
from pipeline.read.molecules import STRUCTURE_FORMATS, smiles_row
from pipeline.read.relations import looks_like_semeval, record_row, text_records, untag
from pipeline.read.tabular import TABLE_SUFFIXES, ColumnsNotFound, Dialect, Record, Wanted, locate, open_table
from pipeline.shard.records import MAX_CHARACTERS

BLANK = "the row is blank"
_CONLL_SUFFIXES = (".conll", ".conll03", ".iob", ".iob2", ".bio")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TAG = re.compile(r"O|[BIESLU]-.+")

# A record's first line, its input as the file has it, and a function that gives its row or raises BadRow.
_Records = Iterator[tuple[int, Sequence[Any], Callable[[], Row]]]


@dataclass(frozen=True)
class Layout:
    domain: str
    # None is unlabelled input without a task.
    kind: str | None
    # The input columns, with alternatives. Formats without columns ignore them.
    inputs: Wanted = ()
    labels: Sequence[str] = ()
    dialect: Dialect = field(default_factory=Dialect)
    # Whether the rows are to have labels. CoNLL's and SemEval's formats have them in a fixed place.
    labelled: bool = False
    # Whether the file must have the columns, whatever its suffix.
    named: bool = False
    # Whether spaces alone part the words to tag in a table, as they do in one that has labels.
    parted: bool = False


def read_records(path: Path, layout: Layout) -> Iterator[Row]:
    """Blank rows at the end of a file are no rows."""
    if not path.is_file():
        raise PipelineError(f"{path} is not a file. Check its path, which starts at {Path.cwd()}.")
    blanks: list[Row] = []
    for line, given, make in _records(path, layout):
        row = {"id": str(line), "source": f"{path}:{line}", "given": given} | attempt(make)
        if row.get("error") == BLANK:
            blanks.append(row)
        else:
            yield from blanks
            yield row
            blanks = []


def attempt(make: Callable[[], Row]) -> Row:
    try:
        return {"label": [], "raw": [], **make()}
    except BadRow as reason:
        return {"error": str(reason)}


def input_row(layout: Layout, values: Sequence[Any]) -> Row:
    """A row from the values of its input columns."""
    values = [None if _is_missing(value) else value for value in values]
    if layout.domain == "molecule":
        return smiles_row(_as_text(values[0]))
    if layout.kind == "relation":
        row = untag(_as_text(values[0]))
    elif layout.kind == "tagging" and (layout.labelled or layout.parted or _is_list(values[0])):
        tokens = [clean_text(_as_text(word), "a word") for word in as_words(values[0])]
        row = {"text": [clean_text(" ".join(tokens))], "tokens": tokens}
    else:
        names = ["the text"] if len(values) == 1 else ["the first text", "the second text"]
        row = {"text": [clean_text(_as_text(value), name) for value, name in zip(values, names, strict=True)]}
    return _within_limits(row)


def _is_missing(value: Any) -> bool:
    """NaN, or pandas' NA or NaT, without importing pandas."""
    return (isinstance(value, float) and value != value) or type(value).__name__ in ("NAType", "NaTType")


def _within_limits(row: Row) -> Row:
    if max(map(len, row["text"])) > MAX_CHARACTERS:
        raise BadRow(f"the text is longer than {MAX_CHARACTERS} characters; split it")
    return row


def _as_text(value: Any) -> str | None:
    if isinstance(value, list | tuple | dict | bytes):
        raise BadRow(f"expected text, but found {str(value)[:40]}")
    return None if value is None else str(value)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(
        re.match(r"""\s*\[\s*['"\d].*\]\s*$""", str(value), re.DOTALL)
    )


def as_words(value: Any) -> list[Any]:
    """A list, its printed form as Python or NumPy has it, or items between spaces."""
    if isinstance(value, list | tuple):
        return list(value)
    if _is_list(value):
        if re.fullmatch(r"\s*\[[\d\s]+\]\s*", value):
            return [int(item) for item in re.findall(r"\d+", value)]
        try:
            if not re.sub(_QUOTED, "", value).strip()[1:-1].strip():  # Python would join these strings.
                return [ast.literal_eval(item) for item in re.findall(_QUOTED, value)]
            if isinstance(parsed := ast.literal_eval(value.strip()), list):
                return parsed
        except (ValueError, SyntaxError, MemoryError, RecursionError):
            pass
    return (_as_text(value) or "").split()


def _records(path: Path, layout: Layout) -> _Records:
    suffix, encoding = suffix_of(path), layout.dialect.encoding
    if suffix in STRUCTURE_FORMATS and layout.domain == "molecule":
        return _with_fields(path, layout, lambda: STRUCTURE_FORMATS[suffix](path), "property")
    if suffix == ".conllu" and layout.domain == "text":
        if layout.kind == "relation":
            raise PipelineError(
                f"{path}: CoNLL-U cannot mark a relation's entities. Give a table of tagged text."
            )
        return _with_fields(path, layout, partial(_conllu, path, encoding), "field")
    if suffix in (*STRUCTURE_FORMATS, ".conllu") or (
        suffix in (".smi", ".smiles") and layout.domain == "text"
    ):
        raise PipelineError(f"{path} has the wrong format for {layout.domain} input. Give another file.")
    if layout.inputs and suffix not in _CONLL_SUFFIXES:
        try:
            return _table(path, layout)
        except ColumnsNotFound:
            if _has_tabs(path, layout) and not layout.labelled and not _looks_like_conll(path, layout):
                raise
            if suffix in TABLE_SUFFIXES or layout.labels or layout.named:
                if (
                    suffix == ".tsv"
                    and not layout.labelled
                    and not layout.named
                    and _looks_like_conll(path, layout)
                ):
                    return _conll(path, layout)
                raise
    if layout.kind == "relation" and (layout.labelled or looks_like_semeval(path, encoding)):
        return _semeval(path, encoding)
    if layout.domain == "text" and (
        layout.labelled or suffix in _CONLL_SUFFIXES or _looks_like_conll(path, layout)
    ):
        return _conll(path, layout)
    return _lines(path, replace(layout, parted=False))


def _has_tabs(path: Path, layout: Layout) -> bool:
    """Whether tabs part every line alike, as in a table. They do so after a SMILES or a relation's id too."""
    top = islice(read_lines(path, layout.dialect.encoding), 500)
    counts = [text.strip(" ").count("\t") for _, text in top if text.strip()]
    is_prose = layout.domain == "text" and layout.kind != "relation"
    return is_prose and len(counts) > 1 and len(set(counts)) == 1 and counts[0] > 0


def _table(path: Path, layout: Layout) -> _Records:
    table = open_table(path, [[*names, *layout.labels] for names in layout.inputs], layout.dialect)

    def row(record: Record, inputs: list[Any]) -> Row:
        if not isinstance(record.values, list):
            raise BadRow(record.values or BLANK)
        return input_row(layout, inputs) | {"raw": record.values[len(inputs) :], "delimiter": table.delimiter}

    def records() -> _Records:
        for record in table.records:
            values = record.values if isinstance(record.values, list) else []
            inputs = values[: len(values) - len(layout.labels)]
            yield record.line, inputs, partial(row, record, inputs)

    return records()


def _lines(path: Path, layout: Layout) -> _Records:
    """One input on each line. A SMILES may be followed by a name."""

    def row(text: str) -> Row:
        if not text:
            raise BadRow(BLANK)
        return input_row(layout, [text])

    for line, text in read_lines(path, layout.dialect.encoding):
        text = next(iter(text.split()), "") if layout.domain == "molecule" else text.strip()
        yield line, [text], partial(row, text)


def _looks_like_conll(path: Path, layout: Layout) -> bool:
    """Rather than a sentence on each line: nearly all lines end in a tag, or have one word."""
    top = [text.split() for _, text in islice(read_lines(path, layout.dialect.encoding), 500)]
    filled = [fields for fields in top if fields]
    if not filled or layout.kind not in (None, "tagging"):
        return False
    _, count = Counter(map(len, filled)).most_common(1)[0]
    tagged = sum(bool(_TAG.fullmatch(fields[-1])) for fields in filled if len(fields) > 1)
    has_breaks = len(filled) < len(top) < 2 * len(filled) - 1
    return tagged > 0.9 * len(filled) or (
        layout.kind == "tagging" and count > 0.9 * len(filled) and has_breaks
    )


def _conll(path: Path, layout: Layout) -> _Records:
    def row(sentence: list[tuple[int, str | None, Any]]) -> Row:
        for line, word, problem in sentence:
            if word is None:
                raise BadRow(f"line {line}: {problem} (the whole sentence is left out)")
        tokens = [clean_text(word, "a word") for _, word, _ in sentence]
        return _within_limits(
            {"text": [" ".join(tokens)], "tokens": tokens, "raw": [[tag for *_, tag in sentence]]}
        )

    sentences = column_sentences(path, layout.dialect.encoding, least=2 if layout.labelled else 1)
    numbered = 0
    for at, sentence in enumerate(sentences):
        numbered += [word for _, word, _ in sentence] == [str(n + 1) for n in range(len(sentence))]
        if numbered == at + 1 and len(sentence) > 2:
            raise PipelineError(
                f"{path}:{sentence[0][0]}: the first column counts the words, where the words themselves "
                "are expected. Remove it, or if this is CoNLL-U, name the file .conllu."
            )
        yield sentence[0][0], [" ".join(word or "" for _, word, _ in sentence)], partial(row, sentence)


def _semeval(path: Path, encoding: str | None) -> _Records:
    def row(key: str, sentence: str | None, label: str | None) -> Row:
        return _within_limits(record_row(sentence)) | {"raw": [label], "id": key}

    for line, key, sentence, label in text_records(path, encoding):
        yield line, [sentence], partial(row, key, sentence, label)


def _conllu(path: Path, encoding: str | None) -> Iterator[tuple[int, Callable[[], Row]]]:
    for lines in conllu_sentences(path, encoding):
        yield lines[0][0], lambda lines=lines: _within_limits(conllu_row(lines))  # type: ignore[misc]


def _with_fields(
    path: Path, layout: Layout, records: Callable[[], Iterator[tuple[int, Callable[[], Row]]]], what: str
) -> _Records:
    """For formats whose records name their own labels. A record may lack one, but not the whole file."""
    names = []
    if layout.labels:
        found = list(dict.fromkeys(key for _, make in records() for key in attempt(make).get("fields", ())))
        names = [found[at] for at in locate(path, [layout.labels], found, what)]

    def row(made: Row) -> Row:
        if "error" in made:
            raise BadRow(made["error"])
        missing = ["O"] * len(made["tokens"]) if layout.kind == "tagging" else None
        return made | {"raw": [made["fields"].get(name, missing) for name in names], "label": []}

    for line, make in records():
        made = attempt(make)
        yield line, made.get("text") or [made.get("title")], partial(row, made)
