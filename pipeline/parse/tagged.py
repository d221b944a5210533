"""Sentences to graphs for the gated network: the usual parse, and each word's features."""

import zlib
from collections.abc import Iterable
from typing import Any

from pipeline.parse.words import PARTS_OF_SPEECH
from pipeline.read.lines import Rejected, Row, Rows
from pipeline.shard.records import WORD_FEATURES

_CASES = (str.islower, str.istitle, str.isupper, str.isdigit, str.isalpha)


def _case(word: str) -> int:
    return next((index for index, fits in enumerate(_CASES, start=1) if fits(word)), 0)


class TaggedParser:
    """Wraps any parser of text. Where that gives no fine tags, the parts of speech stand in."""

    def __init__(self, parser: Any) -> None:
        self._parser, self.schema = parser, parser.schema
        for field in WORD_FEATURES:
            self.schema = self.schema.append(field)
        tags = getattr(parser, "fine_tags", None) or PARTS_OF_SPEECH
        # Codes are bytes, and 0 is any other tag.
        self._tags = {tag: index for index, tag in enumerate(tags[:255], start=1)}
        sizes = {"tag": 1 + len(self._tags), "part_of_speech": len(PARTS_OF_SPEECH), "case": 1 + len(_CASES)}
        self.metadata = parser.metadata | {"node_features": sizes, "fine_tags": list(self._tags)}

    def parse(self, rows: Iterable[Row]) -> Rows:
        for graph in self._parser.parse(rows):
            yield graph if isinstance(graph, Rejected) else graph | self._features(graph)

    def _features(self, graph: Row) -> Row:
        tags = graph.get("fine_tags") or [PARTS_OF_SPEECH[label] for label in graph["node_label"]]
        words = zip(graph["nodes"], tags, graph["node_label"], strict=True)
        return {
            "node_features": [
                code for word, tag, part in words for code in (self._tags.get(tag, 0), part, _case(word))
            ],
            "word_keys": [zlib.crc32(word.lower().encode()) for word in graph["nodes"]],
        }
