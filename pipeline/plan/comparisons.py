"""Which rows `effects.csv` compares with which, and so which runs it needs beyond the cells'."""

from pipeline.cells import CELLS, Cell
from pipeline.controls import variant_name
from pipeline.plan.artifact import Artifact
from pipeline.settings.schema import Settings

# A row, and the one that it is measured against.
Comparison = tuple[str, str]


def question(a: str, b: str) -> str:
    """What a comparison tests: a control's name, `features`, `pretraining`, `network` or `method`."""
    # FCM's contextual rows end in their cell.
    name, (other, _, control) = a.split("/")[-1], b.split("/")[-1].partition(":")
    if control or name not in CELLS:
        return control or "features"
    cell = Cell.parse(name)
    if other == cell.unpretrained:
        return "pretraining"
    return "method" if cell.pretrain == "all" else "network"


def _references(name: str) -> list[str]:
    cell = Cell.parse(name)
    return [other for other in dict.fromkeys([cell.plain, cell.unpretrained]) if other != name]


def cell_comparisons(settings: Settings) -> list[Comparison]:
    comparisons = []
    for name in settings.cells:
        controls = settings.controls if Cell.parse(name).has_network else []
        others = [*_references(name), *(variant_name(name, control) for control in controls)]
        comparisons += [(name, other) for other in others]
    return comparisons


def relation_comparisons(runs: list[Artifact]) -> list[Comparison]:
    """Among FCM's rows as they are set: features against none, and contextual rows as their cells are."""
    names = list(dict.fromkeys(run.settings["cell"] for run in runs))
    static = [(name, f"{name.split('/')[0]}/none") for name in names if name.count("/") == 1]
    by_cell = {name.split("/")[2]: name for name in names if name.count("/") == 2}
    return [(a, b) for a, b in static if b in names and a != b] + [
        (name, by_cell[other])
        for cell, name in by_cell.items()
        for other in _references(cell)
        if other in by_cell
    ]
