"""Sentences to graphs: spaCy's words, parts of speech and dependency arcs, and the five types of edge."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import spacy
from spacy.tokens import Doc

from pipeline.errors import PipelineError
from pipeline.read.lines import Rejected, Row, Rows
from pipeline.shard.records import TEXT_EDGE_TYPES, TEXT_GRAPH

# The universal parts of speech. Anything else that a pipeline may give counts as X.
PARTS_OF_SPEECH = (
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM"),
    *("PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X"),
)
# spaCy's parser needs about 1 GB for 100,000 characters.
MAX_CHARACTERS = 100_000
_BATCH_ROWS = 64
_PREVIOUS, _NEXT, _SELF, _HEAD, _DEPENDENT = (1 << bit for bit in range(len(TEXT_EDGE_TYPES)))


class TextParser:
    schema = TEXT_GRAPH
    unused: tuple[str, ...] = ("ner", "lemmatizer")

    def __init__(self, folder: Path) -> None:
        self._nlp = spacy.load(folder, exclude=self.unused)
        if "parser" not in self._nlp.pipe_names:
            raise PipelineError(
                f"the spaCy pipeline in {folder} has no parser. Set text.parser to one that has."
            )
        # spaCy falls back on `dep` where it cannot attach a word.
        arc_labels = sorted({*self._nlp.pipe_labels["parser"], "ROOT", "dep"})
        self._arc_index = {label: index for index, label in enumerate(arc_labels)}
        self.metadata = {
            "domain": "text",
            "node_labels": PARTS_OF_SPEECH,
            "arc_labels": arc_labels,
            "edge_types": TEXT_EDGE_TYPES,
        }

    def parse(self, rows: Iterable[Row]) -> Rows:
        rows = iter(rows)
        while batch := list(islice(rows, _BATCH_ROWS)):
            # The zone frees the batch's new words from spaCy's vocabulary, which keeps memory flat.
            with self._nlp.memory_zone():
                graphs = list(self._parse_batch(batch))
            yield from graphs

    def _parse_batch(self, rows: list[Row]) -> Rows:
        fits = [max(map(len, row["text"])) <= MAX_CHARACTERS for row in rows]
        inputs = [doc for row, fit in zip(rows, fits, strict=True) if fit for doc in self._inputs(row)]
        docs = iter(list(self._nlp.pipe(inputs)))
        for row, fit in zip(rows, fits, strict=True):
            if fit:
                yield self._graph(row, list(islice(docs, len(row["text"]))))
            else:
                yield Rejected(
                    row["source"], f"the text is longer than {MAX_CHARACTERS} characters; split it"
                )

    def _inputs(self, row: Row) -> Iterator[str | Doc]:
        if row.get("tokens"):
            yield Doc(self._nlp.vocab, words=row["tokens"])
        else:
            yield from row["text"]

    def _graph(self, row: Row, docs: list[Doc]) -> Row:
        words = [word for doc in docs for word in doc]
        component = [index for index, doc in enumerate(docs) for _ in doc]
        heads = [position + word.head.i - word.i for position, word in enumerate(words)]
        return {
            **row,
            "nodes": [word.text for word in words],
            "component": component,
            "char_start": [word.idx for word in words],
            "char_stop": [word.idx + len(word) for word in words],
            "node_label": [
                PARTS_OF_SPEECH.index(word.pos_ if word.pos_ in PARTS_OF_SPEECH else "X") for word in words
            ],
            "arc_node": list(range(len(words))),
            "arc_head": heads,
            "arc_label": [self._arc_index.get(word.dep_, self._arc_index["dep"]) for word in words],
            **text_edges(heads, component),
        }


def text_edges(heads: Sequence[int], component: Sequence[int]) -> dict[str, Any]:
    """One edge for each ordered pair of related words, sorted by target. A root is its own head."""
    types: defaultdict[tuple[int, int], int] = defaultdict(int)  # by (target, source)
    for word, head in enumerate(heads):
        types[word, word] |= _SELF
        types[word, head] |= _HEAD
        types[head, word] |= _DEPENDENT
        if word and component[word - 1] == component[word]:
            types[word, word - 1] |= _PREVIOUS
            types[word - 1, word] |= _NEXT
    pairs = sorted(types)
    return {
        "edge_target": [target for target, _ in pairs],
        "edge_source": [source for _, source in pairs],
        "edge_types": [types[pair] for pair in pairs],
    }
