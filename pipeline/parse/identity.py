"""What makes two molecules the same to a model, however they are spelt, and their scaffolds."""

from rdkit import Chem
from rdkit.Chem.Scaffolds import MurckoScaffold

from pipeline.parse.molecule import MoleculeParser, rdkit_failures
from pipeline.read.lines import Row


class Identifier:
    def __init__(self, by_scaffold: bool) -> None:
        self._parser, self._by_scaffold = MoleculeParser(), by_scaffold

    def __call__(self, row: Row) -> tuple[str, str]:
        """The canonical SMILES of what the model sees, and again that or its Bemis-Murcko scaffold.

        Conformers of one compound thus stay in one split.
        """
        with rdkit_failures(row):
            molecule = Chem.RemoveHs(self._parser.prepare(row)[0], sanitize=False)
            smiles = Chem.MolToSmiles(molecule)
            if not self._by_scaffold:
                return smiles, smiles
            molecule.UpdatePropertyCache(strict=False)
            Chem.FastFindRings(molecule)
            return smiles, Chem.MolToSmiles(MurckoScaffold.GetScaffoldForMol(molecule), isomericSmiles=False)
