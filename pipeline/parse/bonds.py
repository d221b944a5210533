"""Bonds for a molecule given as elements and coordinates. The geometry decides which atoms are bonded."""

from collections.abc import Sequence

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdDetermineBonds

from pipeline.parse.order import Bonds, distance_matrix, skeleton

# Atoms may be bonded up to this far (Å) beyond the sum of their covalent radii.
_SLACK = 0.35
# By atomic number. In cages such as bicyclo[1.1.1]pentane, unbonded carbons come within the slack.
_MOST_BONDS = {1: 1, 6: 4, 7: 4, 8: 3, 9: 1}
_SEARCH_LIMIT = 1000


def connectivity(elements: Sequence[int], positions: np.ndarray) -> Bonds:
    """The closest pairs are bonded first, as long as both atoms can take another bond."""
    table = Chem.GetPeriodicTable()
    radii = np.array([table.GetRcovalent(element) for element in elements])
    excess = distance_matrix(positions) - radii[:, None] - radii[None]
    pairs = np.argwhere(np.triu(excess <= _SLACK, 1))
    free = [_MOST_BONDS.get(element, len(elements)) for element in elements]
    bonds = []
    for one, other in pairs[np.argsort(excess[tuple(pairs.T)])].tolist():
        if free[one] and free[other]:
            free[one] -= 1
            free[other] -= 1
            bonds.append((one, other))
    return sorted(bonds)


def with_bond_orders(
    elements: Sequence[int], bonds: Bonds, positions: np.ndarray, smiles: str | None
) -> tuple[Chem.Mol, str | None]:
    """Orders from the SMILES if it has these very bonds, else from valences. Also returns the fallback."""
    if smiles and (molecule := _from_template(elements, bonds, positions, smiles)):
        return molecule, None
    for charge in (0, 1, -1, 2, -2):
        molecule = skeleton(elements, bonds)
        try:
            rdDetermineBonds.DetermineBondOrders(
                molecule, charge=charge, embedChiral=False, maxIterations=_SEARCH_LIMIT
            )
            Chem.SanitizeMol(molecule)
        except (ValueError, RuntimeError, IndexError):
            continue
        return molecule, "smiles_disagrees_with_geometry" if smiles else "charge_inferred" if charge else None
    molecule = skeleton(elements, bonds)
    Chem.FastFindRings(molecule)
    return molecule, "bond_orders_unknown"


def bonds_of(molecule: Chem.Mol) -> Bonds:
    return [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in molecule.GetBonds()]


def _heavy_skeleton(elements: Sequence[int], bonds: Bonds, hydrogens: Sequence[int]) -> Chem.Mol:
    """Each atom's hydrogens are written as its isotope, which a substructure search compares."""
    molecule = skeleton(elements, bonds)
    for index, count in enumerate(hydrogens):
        molecule.GetAtomWithIdx(index).SetIsotope(1 + count)
    return molecule


def _from_template(
    elements: Sequence[int], bonds: Bonds, positions: np.ndarray, smiles: str
) -> Chem.Mol | None:
    """The atoms are in canonical order, so the heavy ones come first."""
    template = Chem.MolFromSmiles(smiles)
    heavy = sum(element > 1 for element in elements)
    heavy_bonds = [bond for bond in bonds if max(bond) < heavy]
    if template is None or (template.GetNumAtoms(), template.GetNumBonds()) != (heavy, len(heavy_bonds)):
        return None
    Chem.Kekulize(template, clearAromaticFlags=True)
    atoms, template_bonds = list(template.GetAtoms()), bonds_of(template)
    attached = [min(bond) for bond in bonds if max(bond) >= heavy]
    pattern = _heavy_skeleton(
        [atom.GetAtomicNum() for atom in atoms], template_bonds, [atom.GetTotalNumHs() for atom in atoms]
    )
    observed = _heavy_skeleton(elements[:heavy], heavy_bonds, [attached.count(atom) for atom in range(heavy)])
    matches = observed.GetSubstructMatches(pattern, uniquify=False, maxMatches=_SEARCH_LIMIT)
    if not matches or len(attached) != len(elements) - heavy:
        return None

    # Where the skeleton is symmetric, as in a nitro group, the higher order goes to the shorter bond.
    types = [bond.GetBondType() for bond in template.GetBonds()]
    distances = distance_matrix(positions)

    def cost(match: tuple[int, ...]) -> tuple[float, tuple[int, ...]]:
        lengths = (distances[match[one], match[other]] for one, other in template_bonds)
        return round(sum(int(kind) * length for kind, length in zip(types, lengths, strict=True)), 5), match

    match = min(matches, key=cost)
    molecule = skeleton(elements, bonds)
    for (one, other), kind in zip(template_bonds, types, strict=True):
        molecule.GetBondBetweenAtoms(match[one], match[other]).SetBondType(kind)
    for atom, index in zip(atoms, match, strict=True):
        molecule.GetAtomWithIdx(index).SetFormalCharge(atom.GetFormalCharge())
    Chem.SanitizeMol(molecule)
    return molecule
