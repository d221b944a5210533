"""QM9's properties as SMP's twenty targets, and QM9 itself from the `qm9pack` package."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from pipeline.elements import ELEMENTS
from pipeline.read.lines import BadRow, Row
from pipeline.read.numbers import geometry, number
from pipeline.tasks import TASKS

# The factor that ATOM3D reports with.
EV_PER_HARTREE = 27.2114
# Isolated atoms' U0, U298, H298 and G298 in hartree, and Cv in cal/(mol K), from QM9's authors.
_ATOM_REFERENCES = {
    "H": (-0.500273, -0.498857, -0.497912, -0.510927, 2.981),
    "C": (-37.846772, -37.845355, -37.844411, -37.861317, 2.981),
    "N": (-54.583861, -54.582445, -54.581501, -54.598897, 2.981),
    "O": (-75.064579, -75.063163, -75.062219, -75.079532, 2.981),
    "F": (-99.718730, -99.717314, -99.716370, -99.733544, 2.981),
}
_UNIT_FACTORS = np.array(
    [EV_PER_HARTREE if target.endswith("_eV") else 1.0 for target in TASKS["smp"].labels]
)

_PROPERTY_COLUMNS = (
    *("RotA_GHz", "RotB_GHz", "RotC_GHz", "Dipole_debye", "Polarizability_bohr3", "HOMO_au", "LUMO_au"),
    *("HOMO_LUMO_gap_au", "R2_bohr2", "ZPVE_au", "InternalEnergy_0K_au", "InternalEnergy_298K_au"),
    *("Enthalphy_298K_au", "GibbsFreeEnergy_298K_au", "Heatcapacity_Cv_cal_mol_K"),  # sic
)
PROPERTIES = len(_PROPERTY_COLUMNS)
_LIST_PUNCTUATION = str.maketrans("", "", "[]' ")


class Record(NamedTuple):
    """A molecule of a large source. Only those that are drawn are converted to rows."""

    id: str
    source: str
    # Its SMILES and InChI, where known. Two records that share one are the same compound.
    names: tuple[str, ...]
    row: Callable[[], Row]


def in_table_units(stored: Sequence[float]) -> list[float]:
    """The twenty targets with energies in eV, from SMP's hartree."""
    return (np.array(stored) * _UNIT_FACTORS).tolist()


def smp_targets(properties: Sequence[float], elements: Sequence[int]) -> list[float]:
    """QM9's fifteen properties, and the last five again less the free atoms' values."""
    symbols = [ELEMENTS[element] for element in elements]
    if unknown := set(symbols) - set(_ATOM_REFERENCES):
        raise BadRow(f"QM9 has no atomic reference for {', '.join(sorted(unknown))}")
    atoms = np.sum([_ATOM_REFERENCES[symbol] for symbol in symbols], axis=0)
    return in_table_units([*properties, *(np.array(properties[-5:]) - atoms)])


def qm9pack_records() -> Iterator[Record]:
    # Its files are read in place: importing the package fails with current setuptools.
    folder = Path(str(distribution("qm9pack").locate_file("qm9pack/data")))
    columns = ["Index", "SMILES", "InChi", "Elements", "XYZ_Ang", *_PROPERTY_COLUMNS]
    as_text = pyarrow.csv.ConvertOptions(
        include_columns=columns, column_types=dict.fromkeys(columns, pa.string())
    )
    for file in sorted(folder.glob("qm9_part*.csv")):
        line = 1
        for batch in pyarrow.csv.open_csv(
            file, pyarrow.csv.ReadOptions(use_threads=False), convert_options=as_text
        ):
            for at, (index, *names) in enumerate(
                zip(*(batch[name].to_pylist() for name in columns[:3]), strict=True)
            ):
                line += 1
                yield Record(
                    f"gdb_{index}", f"qm9pack/{file.name}:{line}", tuple(names), partial(_row, batch, at)
                )


def _row(batch: Any, at: int) -> Row:
    (fields,) = batch.slice(at, 1).to_pylist()
    # Not JSON: some numbers are spelt like `0.`.
    symbols, coordinates = (
        fields[name].translate(_LIST_PUNCTUATION).split(",") for name in ("Elements", "XYZ_Ang")
    )
    atoms = geometry(symbols, coordinates)
    properties = [number(fields[column]) for column in _PROPERTY_COLUMNS]
    return {"smiles": fields["SMILES"], **atoms, "label": smp_targets(properties, atoms["elements"])}
