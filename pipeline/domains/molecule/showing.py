"""A molecule's graph for people: as RDKit draws it, and as a table of atoms."""

from collections.abc import Sequence
from typing import Any

from pipeline.read.lines import Row


def draw(graph: Row, metadata: dict[str, Any]) -> str:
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


def describe(graph: Row, metadata: dict[str, Any]) -> dict[str, Sequence[Any]]:
    columns: dict[str, Sequence[Any]] = {
        axis: [f"{value:.3f}" for value in graph["positions"][at::3]]
        for at, axis in enumerate("xyz")
        if graph["positions"]
    }
    bonds = list(zip(graph["arc_node"], graph["arc_head"], graph["arc_label"], strict=True))
    columns["bonds"] = [
        " ".join(
            f"{other}:{metadata['arc_labels'][kind].lower()}" for one, other, kind in bonds if one == atom
        )
        for atom in range(len(graph["nodes"]))
    ]
    return columns
