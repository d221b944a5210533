"""Sentences with two entities to graphs: the usual parse, with each entity's words, head and type."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from spacy.tokens import Doc

from pipeline.parse.text import TextParser
from pipeline.read.lines import Row
from pipeline.shard.records import RELATION_GRAPH


class RelationParser(TextParser):
    schema = RELATION_GRAPH
    unused = ("lemmatizer",)

    def _inputs(self, row: Row) -> Iterator[Doc]:
        """spaCy's words, cut further where an entity begins or ends inside one."""
        (text,) = row["text"]
        spans: list[tuple[int, int]] = []
        for word in self._nlp.make_doc(text):
            start, stop = word.idx, word.idx + len(word)
            spans += pairwise(sorted({start, stop, *(cut for cut in row["mentions"] if start < cut < stop)}))
        words = [text[start:stop] for start, stop in spans]
        yield Doc(self._nlp.vocab, words=words, spaces=[text[stop : stop + 1] == " " for _, stop in spans])

    def _graph(self, row: Row, docs: list[Doc]) -> Row:
        graph, (doc,) = super()._graph(row, docs), docs
        starts = [graph["char_start"].index(offset) for offset in row["mentions"][::2]]
        stops = [graph["char_stop"].index(offset) + 1 for offset in row["mentions"][1::2]]
        heads = [mention_head(graph["arc_head"], *span) for span in zip(starts, stops, strict=True)]
        types = [doc[head].ent_type_ or "none" for head in heads] if "ner" in self._nlp.pipe_names else []
        return graph | {
            "mention_start": starts,
            "mention_stop": stops,
            "mention_head": heads,
            "mention_type": types,
        }


def mention_head(heads: Sequence[int], start: int, stop: int) -> int:
    """The last word that hangs outside the mention, since English compounds end in their head."""
    return max(word for word in range(start, stop) if heads[word] == word or not start <= heads[word] < stop)
