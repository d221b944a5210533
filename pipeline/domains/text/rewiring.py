"""The trees that the twins of a text model get in place of the parse."""

import numpy as np

from pipeline.batch.rewiring import Changes, Column, generator_for
from pipeline.parse.words import text_edges


def _tree(heads: np.ndarray, component: np.ndarray, with_arcs: bool) -> Changes:
    """All arcs get one label, since the parser's labels would teach syntax after all."""
    edges = text_edges(heads.tolist(), component.tolist(), with_arcs)
    return {name: np.array(values) for name, values in edges.items()} | {
        "arc_head": heads,
        "arc_label": np.zeros_like(heads),
    }


def _word_chain(column: Column) -> Changes:
    """Each word's head is the word before it."""
    component = column("component")
    follows = np.diff(component, prepend=-1) == 0
    return _tree(np.arange(len(component)) - follows, component, with_arcs=False)


def _random_tree(column: Column) -> Changes:
    """Words join in a random order, each below one that is already there. The parse has no say in it."""
    component, random = column("component"), generator_for(column("char_start"), column("char_stop"))
    heads = np.empty(len(component), dtype=np.int64)
    for sentence in np.unique(component):
        order = random.permutation(np.flatnonzero(component == sentence))
        heads[order] = order[(random.random(len(order)) * np.arange(len(order))).astype(np.int64)]
    return _tree(heads, component, with_arcs=True)


REWIRINGS = {"chain": _word_chain, "tags": _word_chain, "shuffled": _random_tree}
