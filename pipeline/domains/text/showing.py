"""A sentence's graph for people: as spaCy's displaCy draws it, and as a table of words."""

from collections.abc import Sequence
from html import escape
from typing import Any

from pipeline.printable import printable
from pipeline.read.lines import Row
from pipeline.tasks import Task


def draw(graph: Row, metadata: dict[str, Any]) -> str:
    from spacy import displacy

    # displaCy escapes the words, but not the labels.
    words = [
        {"text": printable(word), "tag": metadata["node_labels"][label]}
        for word, label in zip(graph["nodes"], graph["node_label"], strict=True)
    ]
    arcs = [
        {
            "start": min(word, head),
            "end": max(word, head),
            "label": escape(metadata["arc_labels"][label]),
            "dir": "left" if word < head else "right",
        }
        for word, head, label in zip(graph["arc_node"], graph["arc_head"], graph["arc_label"], strict=True)
        if word != head
    ]
    tree = {"words": words, "arcs": arcs}
    return displacy.render(tree, "dep", manual=True, jupyter=False, options={"distance": 110})


def describe(graph: Row, metadata: dict[str, Any], task: Task | None) -> dict[str, Sequence[Any]]:
    nodes = graph["nodes"]
    columns: dict[str, Sequence[Any]] = {
        "part of speech": [metadata["node_labels"][label] for label in graph["node_label"]],
        "head": [f"{head} {nodes[head]}" for head in graph["arc_head"]],
        "arc": [metadata["arc_labels"][label] for label in graph["arc_label"]],
    }
    if task and task.kind == "tagging":
        columns["tag"] = [task.labels[int(tag)] for tag in graph["label"]]
    if "mention_head" in graph:
        columns["entity"] = [_entity(graph, word) for word in range(len(nodes))]
    return columns


def _entity(row: Row, word: int) -> str:
    spans = zip(row["mention_start"], row["mention_stop"], row["mention_head"], strict=True)
    names = (
        f"e{at}{' head' if word == head else ''}"
        for at, (start, stop, head) in enumerate(spans, 1)
        if start <= word < stop
    )
    return next(names, "")
