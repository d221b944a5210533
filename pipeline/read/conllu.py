"""CoNLL-U: sentences that bring their own words, parts of speech and dependency trees."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from pipeline.read.lines import BadRow, Row, clean_text, read_lines

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_Lines = list[tuple[int, str]]


def conllu_sentences(path: Path, encoding: str | None = None) -> Iterator[_Lines]:
    for blank, group in groupby(read_lines(path, encoding), key=lambda line: not line[1].strip()):
        lines = list(group)
        if not blank and not all(text.startswith("#") for _, text in lines):
            yield lines


def conllu_row(lines: _Lines) -> Row:
    """`fields` has each `# key = value` comment, and for each column and MISC key its words' values."""
    comments = [text[1:].partition("=") for _, text in lines if text.startswith("#")]
    words: list[dict[str, str]] = []
    for line, text in lines:
        fields = [field.strip() for field in text.split("\t")]
        if text.startswith("#") or "-" in fields[0] or "." in fields[0]:
            continue  # Ranges and empty nodes are no part of the tree.
        if len(fields) != len(COLUMNS):
            raise BadRow(f"line {line} has {len(fields)} tab-separated fields where 10 are expected")
        if fields[0] != str(len(words) + 1) or not fields[6].isdecimal():
            raise BadRow(f"line {line} should have the ID {len(words) + 1} and a number as its HEAD")
        misc = dict(part.partition("=")[::2] for part in fields[9].split("|"))
        words.append(misc | dict(zip(COLUMNS, fields, strict=True)))
    heads = [int(word["head"]) - 1 if int(word["head"]) else at for at, word in enumerate(words)]
    _check_tree(heads)
    tokens = [clean_text(word["form"], "a word") for word in words]
    gaps = ["" if word.get("SpaceAfter") == "No" else " " for word in words]
    keys = dict.fromkeys(key for word in words for key in word if key != "_")
    return {
        "text": ["".join(token + gap for token, gap in zip(tokens, gaps, strict=True)).rstrip()],
        "tokens": tokens,
        "heads": heads,
        "tags": [word["upos"] for word in words],
        "relations": [word["deprel"] for word in words],
        "fields": {key.strip(): value for key, _, value in comments}
        | {key: [word.get(key, "O") for word in words] for key in keys},
    }


def _check_tree(heads: list[int]) -> None:
    if not heads or max(heads) >= len(heads):
        raise BadRow("it has no words, or a HEAD beyond its last word")
    reached = heads
    for _ in range(len(heads).bit_length()):
        reached = [reached[word] for word in reached]
    if any(heads[word] != word for word in reached):
        raise BadRow("its HEAD column has a cycle")
