"""Sentences to graphs: spaCy's words, parts of speech and dependency arcs."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import spacy
from spacy.tokens import Doc

from pipeline.errors import PipelineError
from pipeline.parse.words import PARTS_OF_SPEECH, text_edges, text_metadata, tree_fields
from pipeline.read.lines import Rejected, Row, Rows
from pipeline.shard.records import MAX_CHARACTERS, TEXT_GRAPH

# Three of these are defined elsewhere, and public under this module too.
__all__ = ["MAX_CHARACTERS", "PARTS_OF_SPEECH", "TextParser", "text_edges"]

_BATCH_ROWS = 64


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
        self.metadata = text_metadata(arc_labels)
        self.fine_tags = sorted(self._nlp.pipe_labels.get("tagger", ()))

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
        labels = [self._arc_index.get(word.dep_, self._arc_index["dep"]) for word in words]
        texts, starts = [word.text for word in words], [word.idx for word in words]
        tree = tree_fields(texts, starts, component, [word.pos_ for word in words], heads, labels)
        return row | tree | ({"fine_tags": [word.tag_ for word in words]} if self.fine_tags else {})
