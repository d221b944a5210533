"""The geometry that the twins of a molecule model get in place of the true one."""

import numpy as np

from pipeline.batch.rewiring import Changes, Column, generator_for


def _atom_edges(source: np.ndarray, target: np.ndarray) -> Changes:
    order = np.lexsort([source, target])
    return {"edge_source": source[order], "edge_target": target[order], "edge_types": np.zeros_like(source)}


def _bonds_only(column: Column) -> Changes:
    return _atom_edges(column("arc_head"), column("arc_node")) | {
        "positions": np.zeros_like(column("positions"))
    }


def _permuted_coordinates(column: Column) -> Changes:
    """Atom `moved[i]` takes the place of atom i, with that place's neighbours and bonds."""
    elements = column("node_label")
    if not len(column("positions")):
        return {}
    moved = generator_for(elements, column("arc_head")).permutation(len(elements))
    return {
        **_atom_edges(moved[column("edge_source")], moved[column("edge_target")]),
        **{end: moved[column(end)] for end in ("arc_node", "arc_head")},
        "positions": column("positions").reshape(-1, 3)[np.argsort(moved)].ravel(),
    }


REWIRINGS = {"chain": _bonds_only, "shuffled": _permuted_coordinates}
