"""Molecules to graphs for the gated network: atoms with features, pairs with relations, and no edges."""

from contextlib import suppress

import numpy as np
from rdkit import Chem

from pipeline.parse import features
from pipeline.parse.conformers import embed
from pipeline.parse.molecule import MoleculeParser, Prepared, atom_order, centred
from pipeline.read.lines import BadRow, Row
from pipeline.shard.records import DESCRIBED_MOLECULE

# Hydrogens included. Beyond this a conformer takes minutes, and one says little about so flexible a molecule.
MAX_EMBEDDED_ATOMS = 250


class DescribedParser(MoleculeParser):
    """A molecule without a conformer is kept, so a model and its twin without geometry get the same rows."""

    schema = DESCRIBED_MOLECULE
    keeps_handedness = True

    def __init__(self, conformer_seed: int = 0, conformer_seconds: float = 0) -> None:
        """Without `conformer_seconds` it generates no coordinates, but keeps those that are given."""
        super().__init__(None, conformer_seed, conformer_seconds)
        self.metadata |= {
            "node_features": features.ATOM_FEATURES,
            "node_values": list(features.ATOM_VALUES),
            "relations": features.RELATIONS,
            "bonds": len(features.BONDS),
        }

    def _placed(self, molecule: Chem.Mol, notes: list[str | None]) -> Prepared:
        """The atoms' order and configuration are the input's, whatever the conformer is."""
        order, positions = atom_order(molecule, None), None
        if self._seconds:
            note: str | None = "no_conformer"
            if molecule.GetNumAtoms() <= MAX_EMBEDDED_ATOMS:
                with suppress(BadRow):
                    note = embed(placed := Chem.Mol(molecule), self._seed, self._seconds)
                    positions = placed.GetConformer().GetPositions()[order]
            notes = [*notes, note]
        return Chem.RenumberAtoms(molecule, order), positions, notes

    def _graph(
        self, row: Row, molecule: Chem.Mol, positions: np.ndarray | None, notes: list[str | None]
    ) -> Row:
        graph = super()._graph(row, molecule, positions, notes)
        if graph["given_coordinates"]:
            conformer = Chem.Conformer(molecule.GetNumAtoms())
            conformer.SetPositions(positions)
            molecule.RemoveAllConformers()
            molecule.AddConformer(conformer)
            Chem.AssignStereochemistryFrom3D(molecule)
        Chem.GetSymmSSSR(molecule)
        features.label_configurations(molecule)
        steps = features.bond_steps(molecule)
        return graph | {
            "positions": [] if positions is None else centred(positions, check=graph["given_coordinates"]),
            "node_features": features.atom_features(molecule).ravel().tolist(),
            "node_values": features.atom_values(molecule, steps).ravel().tolist(),
            "relations": features.atom_relations(molecule, steps).ravel().tolist(),
        }
