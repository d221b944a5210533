"""A sentence's graph record from its words and tree, with the five types of edge."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pipeline.shard.records import TEXT_EDGE_TYPES

# The universal parts of speech. Anything else that a pipeline may give counts as X.
PARTS_OF_SPEECH = (
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM"),
    *("PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X"),
)
_PREVIOUS, _NEXT, _SELF, _HEAD, _DEPENDENT = (1 << bit for bit in range(len(TEXT_EDGE_TYPES)))


def text_metadata(arc_labels: Sequence[str]) -> dict[str, Any]:
    return {
        "domain": "text",
        "node_labels": PARTS_OF_SPEECH,
        "arc_labels": arc_labels,
        "edge_types": TEXT_EDGE_TYPES,
    }


def tree_fields(
    words: Sequence[str],
    starts: Sequence[int],
    component: Sequence[int],
    tags: Sequence[str],
    heads: Sequence[int],
    arc_labels: Sequence[int],
) -> dict[str, Any]:
    """Each argument has an entry for each word. `starts` are character offsets."""
    return {
        "nodes": words,
        "component": component,
        "char_start": starts,
        "char_stop": [start + len(word) for start, word in zip(starts, words, strict=True)],
        "node_label": [PARTS_OF_SPEECH.index(tag if tag in PARTS_OF_SPEECH else "X") for tag in tags],
        "arc_node": list(range(len(words))),
        "arc_head": heads,
        "arc_label": arc_labels,
        **text_edges(heads, component),
    }


def text_edges(heads: Sequence[int], component: Sequence[int], with_arcs: bool = True) -> dict[str, Any]:
    """One edge for each ordered pair of related words, sorted by target. A root is its own head."""
    types: defaultdict[tuple[int, int], int] = defaultdict(int)  # by (target, source)
    for word, head in enumerate(heads):
        types[word, word] |= _SELF
        if with_arcs:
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
