"""Batches made from plain Python descriptions, through the real shard store and collation."""

import tempfile
from pathlib import Path

import numpy as np

from pipeline.batch.examples import as_batch, graph_fields
from pipeline.parse.molecule import MoleculeParser
from pipeline.parse.text import PARTS_OF_SPEECH, text_edges
from pipeline.shard.records import TEXT_EDGE_TYPES, TEXT_GRAPH
from pipeline.shard.store import Shards, ShardWriter


def random_heads(words, random):
    """A random projective tree, in which most arcs are short, as in a sentence."""
    heads = [0] * words

    def grow(start, stop, head):
        if start < stop:
            root = int(random.integers(start, stop))
            heads[root] = root if head is None else head
            grow(start, root, root)
            grow(root + 1, stop, root)

    grow(0, words, None)
    return heads


def text_graph(heads, component=None, node_label=None, arc_label=None):
    zeros = [0] * len(heads)
    return {
        "component": component or zeros,
        "node_label": node_label or zeros,
        "arc_node": list(range(len(heads))),
        "arc_head": heads,
        "arc_label": arc_label or zeros,
        **text_edges(heads, component or zeros),
    }


def text_batch(graphs):
    return _batch(graphs, TEXT_GRAPH, {"edge_types": TEXT_EDGE_TYPES, "node_labels": PARTS_OF_SPEECH})


def parse_molecules(rows, parser=None):
    parser = parser or MoleculeParser(radius=4.5, conformer_seed=0, conformer_seconds=30)
    return list(
        parser.parse(
            {"id": str(at), "source": f"test:{at}", "label": [], **row} for at, row in enumerate(rows)
        )
    )


def molecule_batch(graphs):
    return _batch(graphs, MoleculeParser.schema, MoleculeParser(radius=4.5).metadata)


def _batch(graphs, schema, metadata):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graphs.arrow"
        with ShardWriter(path, schema, **metadata) as writer:
            for graph in graphs:
                writer.add(graph)
        sizes = np.array([len(graph["component"]) for graph in graphs])
        fields = graph_fields(
            Shards([path]), range(len(graphs)), [np.ones(size, bool) for size in sizes], arcs=True
        )
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return as_batch(
        {**fields, "num_nodes": len(owner), "sizes": sizes, "batch": owner, "ptr": np.r_[0, sizes.cumsum()]}
    )


def moved(row, random, *motions):
    """A molecule's row after any of: rotate, reflect, shift, renumber."""
    positions, elements = np.reshape(row["positions"], (-1, 3)), np.array(row["elements"])
    if "rotate" in motions:
        matrix = np.linalg.qr(random.normal(size=(3, 3))).Q
        positions = positions @ (matrix * np.linalg.det(matrix))
    if "reflect" in motions:
        positions = positions * [1, 1, -1]
    if "shift" in motions:
        positions = positions + 100 * random.normal(size=3)
    order = random.permutation(len(elements)) if "renumber" in motions else slice(None)
    return {**row, "elements": elements[order].tolist(), "positions": positions[order].ravel().tolist()}
