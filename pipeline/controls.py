"""Controls: twins of an SAE cell that each change one thing, in pretraining and fine-tuning alike."""

from typing import NamedTuple


class Control(NamedTuple):
    # What the twin has instead, for text and for molecules, as the report words it. Empty if it has none.
    text: str
    molecule: str
    # Whether the twin is the same network on another graph, which its domain makes.
    changes_graph: bool = False


NO_ENCODER = "alone"
WITHOUT_VECTORS = ("scalar", "mlp", "gcn")
CONTROLS = {
    "chain": Control("no dependency arcs", "bonded neighbours only and no geometry", changes_graph=True),
    "shuffled": Control("a random tree", "permuted coordinates", changes_graph=True),
    "scalar": Control("no vector channels", "no vector channels"),
    "mlp": Control("no messages between words", "no messages between atoms"),
    "gcn": Control("a plain graph convolution", "a plain graph convolution"),
    NO_ENCODER: Control("no encoder", "no encoder"),
    "tags": Control("tags and letter case but no dependency arcs", "", changes_graph=True),
}


def variant_name(cell: str, control: str | None) -> str:
    return f"{cell}:{control}" if control else cell
