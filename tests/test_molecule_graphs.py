"""Conformers, bonds and atom order."""

from itertools import islice

import numpy as np
import pytest
from rdkit import Chem
from rdkit.Chem import rdDepictor

from pipeline.parse import conformers
from pipeline.parse.molecule import BOND_TYPES, MoleculeParser
from pipeline.parse.order import distance_matrix
from pipeline.read.molecules import read_molecules
from pipeline.read.qm9 import qm9pack_records
from tests.oracle.graphs import moved, parse_molecules

DISCRETE = (
    "nodes",
    "morgan_0",
    "morgan_1",
    "edge_source",
    "edge_target",
    "arc_node",
    "arc_head",
    "arc_label",
)


@pytest.fixture(scope="module")
def qm9():
    """The first 60, which are the most symmetric, and 130 from all over QM9."""
    return [record.row() for at, record in enumerate(qm9pack_records()) if at < 60 or at % 1000 == 0]


def distances(graph):
    return distance_matrix(np.reshape(graph["positions"], (-1, 3)))


def graph_of(smiles):
    return parse_molecules([{"smiles": smiles}])[0]


def assert_same(one, other, tolerance=1e-6):
    assert {key: one[key] for key in DISCRETE} == {key: other[key] for key in DISCRETE}
    np.testing.assert_allclose(distances(one), distances(other), atol=tolerance)


def test_numbering_and_pose_change_no_graph(qm9):
    random = np.random.default_rng(0)
    for row in qm9 + [{**row, "smiles": None} for row in qm9[::5]]:
        assert_same(*parse_molecules([row, moved(row, random, "rotate", "reflect", "shift", "renumber")]))


def test_bonds_agree_with_the_geometry_and_the_smiles(qm9):
    # Å, between atoms other than hydrogen
    lengths = {"SINGLE": (1.25, 1.7), "DOUBLE": (1.15, 1.45), "TRIPLE": (1.1, 1.25), "AROMATIC": (1.2, 1.52)}
    for row, graph in zip(qm9, parse_molecules(qm9), strict=True):
        apart, rebuilt = distances(graph), Chem.RWMol()
        for symbol in graph["nodes"]:
            rebuilt.AddAtom(Chem.Atom(symbol))
        for one, other, label in zip(graph["arc_node"], graph["arc_head"], graph["arc_label"], strict=True):
            to_hydrogen = "H" in (graph["nodes"][one], graph["nodes"][other])
            shortest, longest = (0.9, 1.15) if to_hydrogen else lengths[BOND_TYPES[label]]
            assert shortest < apart[one, other] < longest, row["smiles"]
            apart[one, other] = np.inf
            if one < other:
                rebuilt.AddBond(one, other, Chem.BondType.names[BOND_TYPES[label]])
        assert apart[apart > 0].min() > 1.45, row["smiles"]  # nothing that close is left unbonded
        assert rebuilt.HasSubstructMatch(uncharged(Chem.AddHs(Chem.MolFromSmiles(row["smiles"])))), row[
            "smiles"
        ]


def uncharged(molecule):
    for atom in molecule.GetAtoms():
        atom.SetFormalCharge(0)
    return molecule


def test_the_geometry_wins_over_a_wrong_smiles(qm9):
    (ethanol,) = (row for row in qm9 if row["smiles"] == "CCO")
    right, wrong = parse_molecules([ethanol, {**ethanol, "smiles": "COC"}])
    assert_same(right, wrong)
    assert (right["notes"], wrong["notes"]) == ([], ["smiles_disagrees_with_geometry"])


def test_bare_coordinates_are_checked():
    ion = graph_of("[NH3+]Cc1ccccc1")
    bare = {"elements": ion["node_label"], "positions": ion["positions"]}
    in_bohr = {**bare, "positions": [1.8897 * x for x in ion["positions"]]}
    heavy_only = {"elements": bare["elements"][:8], "positions": bare["positions"][:24]}
    inferred, stretched, stripped = parse_molecules([bare, in_bohr, heavy_only])
    assert_same(inferred, ion)
    assert inferred["notes"] == ["charge_inferred"]
    assert "in Å" in stretched.reason and "hydrogens seem to be missing" in stripped.reason


@pytest.mark.parametrize(
    ("smiles", "note"), [("CC(C)C", "flat_coordinates_replaced"), ("c1ccccc1", "hydrogens_added")]
)
def test_a_flat_record_that_claims_to_be_3d(smiles, note):
    molecule = Chem.MolFromSmiles(smiles)
    rdDepictor.Compute2DCoords(molecule)
    (graph,) = parse_molecules([{"molblock": Chem.MolToMolBlock(molecule).replace("2D", "3D")}])
    assert graph["notes"] == [note]


def test_a_cages_bridgeheads_are_not_bonded():
    (cage,) = islice((record.row() for record in qm9pack_records() if record.names[0] == "COC1C2CC1(C)O2"), 1)
    (graph,) = parse_molecules([cage])
    assert graph["notes"] == [] and len(graph["arc_node"]) == 2 * (18 + 1)


def test_edges_join_all_atoms_within_the_radius():
    graph = graph_of("CCCCCCO")
    expected = np.argwhere((distances(graph) <= 4.5) & (distances(graph) > 0))
    assert graph["nodes"].count("H") == 14 and len(expected) < 21 * 20
    assert [graph["edge_target"], graph["edge_source"]] == expected.T.tolist()


def test_a_conformer_depends_on_its_seed_alone():
    assert graph_of("CCCCO") == {
        **parse_molecules([{"smiles": "N"}, {"smiles": "CCCCO"}])[1],
        "id": "0",
        "source": "test:0",
    }
    (other,) = parse_molecules(
        [{"smiles": "CCCCO"}], MoleculeParser(4.5, conformer_seed=1, conformer_seconds=30)
    )
    assert other["positions"] != graph_of("CCCCO")["positions"]


@pytest.mark.parametrize(
    ("smiles", "note", "atoms"),
    [
        ("C1C[C@H]2CC[C@H]1C2", "stereo_dropped", 19),
        ("C1#CC1", "basic_knowledge_dropped", 5),
        ("[Na+].[Cl-]", "largest_fragment_kept", 1),
        ("O.O", "largest_fragment_kept", 3),
        ("[Na+].CC(=O)[O-]", "largest_fragment_kept", 7),
    ],
)
def test_fallbacks_are_recorded(smiles, note, atoms):
    graph = graph_of(smiles)
    assert (graph["notes"], len(graph["nodes"])) == ([note], atoms)
    assert (distances(graph) + np.eye(atoms)).min() > 0.8


def test_a_bad_molecule_is_rejected_and_shifts_no_label():
    bad = {
        "": "0 atoms",
        "C(C)(C)(C)(C)C": "valence",
        "C1CC": "cannot read",
        "*C": "wildcard",
        "C" * 400: "1202 atoms",
    }
    rows = [{"smiles": smiles, "label": [at]} for at, smiles in enumerate(["N", *bad, "O"])]
    first, *rejected, last, coincident = parse_molecules([*rows, {"elements": [8, 8], "positions": [0] * 6}])
    assert [(graph["nodes"][0], graph["label"]) for graph in (first, last)] == [("N", [0]), ("O", [6])]
    assert all(reason in row.reason for reason, row in zip(bad.values(), rejected, strict=True))
    assert (coincident.source, coincident.reason) == ("test:7", "two atoms are 0.00 Å apart")


def test_the_time_limit_rejects_rather_than_falls_back(monkeypatch):
    clock, limits = iter([0, 0, 31]), []
    monkeypatch.setattr(conformers.time, "monotonic", lambda: next(clock))
    monkeypatch.setattr(
        conformers.rdDistGeom, "EmbedMolecule", lambda molecule, options: limits.append(options.timeout) or -1
    )
    assert "no conformer within 30 s" in graph_of("CCO").reason
    assert limits == [30]


def test_chlorine_changes_the_tokens():
    assert not set(graph_of("CCCl")["morgan_1"]) <= set(graph_of("CCC")["morgan_1"])
    assert len(set(graph_of("CCC")["morgan_1"])) == 4  # two kinds of carbon, and the hydrogens of each


def test_sdf_hydrogens_are_kept_or_added_and_drawings_get_a_conformer(tmp_path):
    whole = Chem.AddHs(Chem.MolFromSmiles("CC(=O)N[C@@H](C)c1ccccc1O"))
    conformers.embed(whole, seed=5, seconds=30)
    heavy, flat = Chem.RemoveHs(whole), Chem.RemoveHs(whole)
    rdDepictor.Compute2DCoords(flat)
    turned = Chem.RenumberAtoms(heavy, list(range(heavy.GetNumAtoms()))[::-1])
    turned.GetConformer().SetPositions(turned.GetConformer().GetPositions()[:, [1, 0, 2]] + 3)
    records = [
        f"{Chem.MolToMolBlock(each)}> <y>\n{at}\n\n$$$$\n"
        for at, each in enumerate([whole, heavy, turned, flat])
    ]
    (tmp_path / "a.sdf").write_text("".join(records) + "cut\n short\n")
    *rows, cut = read_molecules(tmp_path / "a.sdf", labels=["y"])
    graphs = parse_molecules(rows)

    assert [graph["label"] for graph in graphs] == [[0], [1], [2], [3]] and "M  END" in cut.reason
    assert [graph["notes"] for graph in graphs] == [
        [],
        ["hydrogens_added"],
        ["hydrogens_added"],
        ["flat_coordinates_replaced"],
    ]
    assert all(graph["nodes"].count("H") == 13 for graph in graphs)
    given = distance_matrix(whole.GetConformer().GetPositions())
    np.testing.assert_allclose(np.sort(distances(graphs[0]), None), np.sort(given, None), atol=1e-3)
    np.testing.assert_allclose(distances(graphs[1])[:13, :13], distances(graphs[0])[:13, :13], atol=1e-6)
    assert_same(graphs[1], graphs[2])
    assert_same(graphs[3], graph_of("CC(=O)N[C@@H](C)c1ccccc1O"))
