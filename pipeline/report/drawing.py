"""A graph record as SVG: a dependency tree by spaCy's displaCy, or a molecule by RDKit."""

from html import escape
from typing import Any

from pipeline.cli.terminal import printable
from pipeline.read.lines import Row


def draw(graph: Row, metadata: dict[str, Any]) -> str:
    return _tree(graph, metadata) if metadata["domain"] == "text" else _molecule(graph, metadata)


def _tree(graph: Row, metadata: dict[str, Any]) -> str:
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


def _molecule(graph: Row, metadata: dict[str, Any]) -> str:
    """The atoms as the model has them, hydrogens too, with their numbers. Shards hold no charges."""
    from rdkit import Chem
    from rdkit.Chem import rdDepictor
    from rdkit.Chem.Draw import rdMolDraw2D

    molecule = Chem.RWMol()
    for element in graph["node_label"]:
        atom = Chem.Atom(element)
        atom.SetNoImplicit(True)
        molecule.AddAtom(atom)
    for one, other, label in zip(graph["arc_node"], graph["arc_head"], graph["arc_label"], strict=True):
        if one < other:
            name = metadata["arc_labels"][label]
            molecule.AddBond(one, other, Chem.BondType.names["SINGLE" if name == "OTHER" else name])
    molecule.UpdatePropertyCache(strict=False)
    Chem.GetSymmSSSR(molecule)
    rdDepictor.Compute2DCoords(molecule)
    drawer = rdMolDraw2D.MolDraw2DSVG(600, 450)
    for option, value in {"addAtomIndices": True, "prepareMolsBeforeDrawing": False}.items():
        setattr(drawer.drawOptions(), option, value)
    drawer.DrawMolecule(molecule)
    drawer.FinishDrawing()
    return drawer.GetDrawingText()
