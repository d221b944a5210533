"""Molecule files, QM9's targets and SMP's splits."""

import gzip
import json
import tarfile
from itertools import islice

import lmdb
import numpy as np
import pandas as pd
import pytest

from pipeline.errors import PipelineError
from pipeline.jobs.manifest import read_manifest
from pipeline.read import smp
from pipeline.read.atom3d import lmdb_records
from pipeline.read.lines import BadRow, Rejected
from pipeline.read.molecules import read_molecules
from pipeline.read.qm9 import qm9pack_records
from pipeline.shard.store import stream_rows
from pipeline.tasks import TASKS
from tests.oracle.graphs import parse_molecules
from tests.support import build_all, plan_for

TARGETS = TASKS["smp"].labels


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


@pytest.fixture
def small_qm9(monkeypatch):
    """QM9's first 200 molecules stand for all of it."""
    records = list(islice(qm9pack_records(), 200))
    monkeypatch.setattr(smp, "qm9pack_records", lambda: iter(records))
    return records


def read_job(data, **config):
    (folder,) = build_all([plan_for(config).domains["molecule"].rows(data)])
    return folder


def ids(folder, split):
    return [row["id"] for row in stream_rows([folder / f"{split}.arrow"])]


def test_methanes_energies():
    methane = dict(zip(TARGETS, next(qm9pack_records()).row()["label"], strict=True))
    # U0 is -40.47893 hartree; the free atoms have -37.846772 and 4 × -0.500273.
    assert methane["u0_eV"] == pytest.approx(-1101.49, abs=0.005)
    assert methane["u0_atom_eV"] == pytest.approx(-17.17, abs=0.005)
    assert methane["u298_atom_eV"] == pytest.approx((-40.476062 + 37.845355 + 4 * 0.498857) * 27.2114)
    assert methane["h298_atom_eV"] == pytest.approx((-40.475117 + 37.844411 + 4 * 0.497912) * 27.2114)
    assert methane["g298_atom_eV"] == pytest.approx((-40.498597 + 37.861317 + 4 * 0.510927) * 27.2114)
    assert methane["cv_atom_cal_molK"] == pytest.approx(6.469 - 5 * 2.981)
    assert (
        methane["gap_eV"]
        == pytest.approx(methane["lumo_eV"] - methane["homo_eV"])
        == pytest.approx(13.736, abs=1e-3)
    )
    assert (methane["A_GHz"], methane["alpha_bohr3"], methane["r2_bohr2"]) == (157.7118, 13.21, 35.3641)


@pytest.mark.parametrize(("smiles", "kcal_per_mol"), [("N", 276.7), ("O", 219.3), ("FC(F)(F)F", 465.5)])
def test_atomisation_energies_are_near_experiment(smiles, kcal_per_mol, small_qm9):
    (record,) = (record for record in small_qm9 if record.names[0] == smiles)
    assert -23.0605 * record.row()["label"][TARGETS.index("u0_atom_eV")] == pytest.approx(
        kcal_per_mol, rel=0.04
    )


def test_smiles_lists_and_tables(tmp_path):
    listed = read_molecules(write(tmp_path / "a.smi.gz", "SMILES name\nCCO ethanol\n\n C#N\n"))
    assert [(row["smiles"], row["id"]) for row in listed] == [("CCO", "a.smi:2"), ("C#N", "a.smi:4")]
    table = write(tmp_path / "b.csv", 'logP,SMILES\n1.5,"CCO\n"\n2,\nx,CC\n1\n-3,N\n')
    first, blank, word, short, last = read_molecules(table, labels=["logP"])
    assert [(row["smiles"], row["label"]) for row in (first, last)] == [("CCO", [1.5]), ("N", [-3])]
    assert [row.source for row in (blank, word, short)] == [f"{table}:{line}" for line in (4, 5, 6)]
    assert "blank" in blank.reason and "'x'" in word.reason and "1 fields" in short.reason


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "structure,y\nC,1\n", "no column 'smiles'"),
        ("a.csv", 'smiles\nC\n"CC\nN\n', r"a\.csv:3.*quote"),
        ("a.pdb", "", "no known molecule format"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(name, text, message, tmp_path):
    with pytest.raises(PipelineError, match=message):
        list(read_molecules(write(tmp_path / name, text)))


@pytest.mark.parametrize("line", ["CC O,1", "CCé,1", 'CCN,"5" x'])
def test_a_damaged_row_never_becomes_another_molecule(line, tmp_path):
    bad, good = read_molecules(write(tmp_path / "a.csv", f"smiles,y\n{line}\nN,2\n"))
    assert isinstance(bad, Rejected) and good["smiles"] == "N"


def test_a_corpus_of_mostly_invalid_smiles_stops_the_run(workdir):
    write(workdir / "data/zinc/a.smi", "".join(f"ZINC{n} CCO\n{'C' * n}\n" for n in range(1, 21)))
    with pytest.raises(
        PipelineError, match=r"(?s)20 of the 40 rows.*max_rejected.*a\.smi:\d+: RDKit cannot read"
    ):
        build_all(plan_for({"data_dir": "data"}).domains["molecule"].inputs("molbert")["pieces"])


def test_copies_of_a_geometry_stay_on_one_side(workdir):
    write(workdir / "data/zinc/a.xyz", "".join(f"1\nframe {n}\nNe 0 0 {n % 10}\n" for n in range(50)))
    folder = read_job("zinc", data_dir="data", molecules={"pretrain": {"train_rows": 40, "valid_rows": 7}})
    train, valid = (
        {row["positions"][2] for row in stream_rows([folder / f"{split}.arrow"])} for split in smp.SPLITS[:2]
    )
    assert (len(train), len(valid), len(train | valid)) == (8, 2, 10)


def test_xyz_frames_and_qm9s_extended_form(tmp_path):
    extended = "2\ngdb 7\t" + "\t".join(["1."] * 10 + ["-100.5"] * 4 + ["5."])
    extended += (
        "\nF\t0.\t0.\t2.5*^-6\t-0.4\nH\t0.\t0.\t0.92\t0.4\n4100.\nF\tF\nInChI=1S/FH/h1H\tInChI=1S/FH/h1H\n"
    )
    frames = "2\nends early\ncl 0 0 0\n1\n\nQq 0 0 0\n1\n7\n8 0 0 1\n\n1\n\nC 0 0 0\nH 1 0 0\n"
    qm9, cut, unknown, plain, long = read_molecules(write(tmp_path / "a.xyz", extended + frames))
    assert (qm9["id"], qm9["smiles"], qm9["elements"], qm9["positions"][2]) == ("gdb_7", "F", [9, 1], 2.5e-6)
    assert qm9["label"][15] == pytest.approx((-100.5 + 99.718730 + 0.500273) * 27.2114)
    assert (plain["elements"], plain["positions"], plain["label"]) == ([8], [0, 0, 1], [])
    assert "'Qq' is no element" in unknown.reason and "expected 2 lines" in cut.reason
    assert "expected 1 lines" in long.reason


def test_real_files(real_data):
    wanted = {"gdb_5", "gdb_212", "gdb_1458"}
    packaged = {record.id: record.row() for record in islice(qm9pack_records(), 1500) if record.id in wanted}
    for extended, plain in zip(
        sorted(real_data.glob("qm9_xyz/*")), sorted(real_data.glob("atom3d/xyz/*")), strict=True
    ):
        (row,), (bare,) = read_molecules(extended), read_molecules(plain)
        assert {key: row[key] for key in packaged[row["id"]]} == packaged.pop(row["id"])
        with_smiles, without = parse_molecules([row, bare])
        assert with_smiles["morgan_1"] == without["morgan_1"]
    assert not packaged
    ligands = parse_molecules(
        [row for file in real_data.glob("atom3d/sdf/*") for row in read_molecules(file)]
    )
    assert len(ligands) == 4 and all("H" in graph["nodes"] for graph in ligands)
    assert sum(1 for _ in read_molecules(real_data / "zinc/zinc250k_test.smi.gz")) == 5000
    proteins = list(lmdb_records(real_data / "atom3d/test_lmdb/data.mdb"))
    assert len(proteins) == 4
    with pytest.raises(BadRow, match="0 labels where SMP has 20"):
        proteins[0].row()


def test_the_real_official_split(real_data, workdir):
    manifest = read_manifest(
        read_job("smp", preset="cpu", data_dir=str(real_data), molecules={"train_rows": 100})
    )
    assert manifest["split"] == "official"
    assert manifest["counts"]["valid"] == {"kept": 12749, "rejected": 194}
    assert manifest["counts"]["test"] == {"kept": 12757, "rejected": 186}


def test_without_ids_the_split_is_seeded_and_recorded(workdir, small_qm9):
    folder = read_job("smp")
    assert read_manifest(folder)["split"] == "seeded"
    train, valid, test = (set(ids(folder, split)) for split in smp.SPLITS)
    assert (len(train), len(valid), len(test), len(train | valid | test)) == (160, 20, 20, 200)


def test_the_qm9_corpus_holds_no_evaluated_compound(workdir, small_qm9):
    task = read_job("smp")
    evaluated, twin = {*ids(task, "valid"), *ids(task, "test")}, ids(task, "train")[0]
    position = {record.id: at for at, record in enumerate(small_qm9)}
    inchi = small_qm9[position[ids(task, "test")[0]]].names[1]
    small_qm9[position[twin]] = small_qm9[position[twin]]._replace(names=("another spelling", inchi))
    for name in ("qm9", "molbert"):
        corpus = read_job(name, molecules={"eval_rows": 2})
        assert {*ids(corpus, "train"), *ids(corpus, "valid")} == set(position) - evaluated - {twin}


def test_official_ids_join_by_id(workdir, small_qm9):
    listed = {"training": "gdb_9 gdb_3 gdb_99999999", "validation": "gdb_2", "test": "gdb_1"}
    for name, members in listed.items():
        write(workdir / f"data/atom3d/smp_splits/ids_{name}.txt.gz", members.replace(" ", "\n"))
    folder = read_job("smp", data_dir="data")
    assert read_manifest(folder)["split"] == "official"
    assert [(row["id"], row["smiles"]) for row in stream_rows([folder / "train.arrow"])] == [
        ("gdb_3", "O"),
        ("gdb_9", "CC#C"),
    ]
    assert pd.read_csv(folder / "rejected.csv").values.tolist() == [
        ["train", "data/atom3d/smp_splits/ids_training.txt.gz:3", "gdb_99999999 is not in qm9pack"]
    ]
    write(workdir / "data/atom3d/smp_splits/ids_test.txt.gz", "gdb_1\ngdb_3")
    with pytest.raises(PipelineError, match=r"ids_test.txt.gz:2: gdb_3 is also at"):
        read_job("smp", data_dir="data", molecules={"train_rows": 5})


def write_lmdb(folder, names, form=b"json"):
    atoms = {"columns": ["x", "y", "z", "element"], "data": [[0, 0, 0, "F"], [0, 0, 0.92, "H"]]}
    folder.mkdir(parents=True)
    with lmdb.open(str(folder), lock=False) as store, store.begin(write=True) as writing:
        writing.put(b"num_examples", str(len(names)).encode())
        writing.put(b"serialization_format", form)
        for index, name in enumerate(names):
            record = {"id": name, "smiles": "F", "atoms": atoms, "labels": list(range(20))}
            writing.put(
                str(index).encode(), gzip.compress(json.dumps(record).encode()) if name else b"damaged"
            )
    return folder / "data.mdb"


@pytest.mark.parametrize("packed", [False, True])
def test_atom3ds_lmdbs_give_the_split(packed, workdir):
    root = workdir / ("elsewhere" if packed else "data/atom3d/smp/random/data")
    for folder, names in {"train": ["a", None, "b"], "val": ["c"], "test": ["d"]}.items():
        write_lmdb(root / folder, names)
    if packed:
        (workdir / "data/atom3d").mkdir(parents=True)
        with tarfile.open(workdir / "data/atom3d/SMP-random.tar.gz", "w:gz") as tar:
            tar.add(root, "random/data")
    folder = read_job("smp", data_dir="data")
    assert [ids(folder, split) for split in smp.SPLITS] == [["a", "b"], ["c"], ["d"]]
    assert read_manifest(folder)["counts"]["train"] == {"kept": 2, "rejected": 1}
    assert not list(folder.rglob("*.mdb"))
    (row,) = stream_rows([folder / "test.arrow"])
    in_hartree = [5, 6, 7, 9, 10, 11, 12, 13, 15, 16, 17, 18]
    np.testing.assert_allclose(row["label"], [at * (27.2114 if at in in_hartree else 1) for at in range(20)])
    assert not isinstance(parse_molecules([row])[0], Rejected)


def test_pickled_and_cut_lmdbs_are_refused(tmp_path):
    with pytest.raises(PipelineError, match="stores its records as pkl"):
        list(lmdb_records(write_lmdb(tmp_path / "pickled", ["a"], form=b"pkl")))
    cut = write_lmdb(tmp_path / "cut", [str(n) for n in range(200)])
    cut.write_bytes(cut.read_bytes()[:20000])
    with pytest.raises(PipelineError, match="intact copy"):
        list(lmdb_records(cut))
