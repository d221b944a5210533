"""The inputs and parameters of the rules that write the tables and the report."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.jobs.manifest import read_json, table_record
from pipeline.jobs.stages import TABLE_SOURCE, source_digest
from pipeline.locations import RESULTS
from pipeline.plan.artifact import Artifact
from pipeline.plan.messages import stop_on_error, terminal
from pipeline.plan.plan import Plan, TableInputs
from pipeline.tasks import SCORE_TABLES

if TYPE_CHECKING:
    from pipeline.plan.freshness import Freshness

TABLE_NAMES = (*SCORE_TABLES, "runs", "data", "effects")


def table_changed(
    freshness: "Freshness", csv_file: Path, inputs: list[Artifact], comparisons: object = None
) -> bool:
    """A table is cheap, so unlike an artifact it is also written again by new code."""
    if not table_record(csv_file).exists():
        return csv_file.exists()
    record = read_json(table_record(csv_file))
    return (
        record["code"] != source_digest(TABLE_SOURCE)
        or record.get("comparisons") != comparisons
        or list(record["inputs"]) != [each.folder for each in inputs]
        or any(freshness.fingerprint(each) not in (None, record["inputs"][each.folder]) for each in inputs)
    )


class TableRules:
    def __init__(self, plan: Plan, freshness: "Freshness") -> None:
        self._plan, self._freshness = plan, freshness
        self._warned: set[str] = set()
        self.names = (*TABLE_NAMES, *plan.settings.custom)

    def tables(self, wildcards: Any) -> list[str]:
        for task in set(self._plan.skipped) - self._warned:
            self._warned.add(task)
            terminal.warning(
                f"warning: {self._plan.folder.path} has no files of {task}, so that task is left out."
            )
        return [f"{RESULTS}/tables/{name}.csv" for name in self._plan.tables()]

    def report_inputs(self, wildcards: Any) -> list[str]:
        runs, pieces = self._plan.table("runs")[0], self._plan.table("data")[1]
        return [*self.tables(wildcards), *(each.manifest for each in (*runs, *pieces.values()))]

    def _table(self, wildcards: Any) -> TableInputs:
        with stop_on_error():
            return self._plan.table(wildcards.table)

    def table(self, wildcards: Any) -> dict[str, Any]:
        runs, pieces = self._table(wildcards)
        return {
            "runs": [run.folder for run in runs],
            "pieces": {name: each.folder for name, each in pieces.items()},
            "comparisons": self._comparisons(wildcards),
        }

    def _comparisons(self, wildcards: Any) -> dict[str, list[list[str]]] | None:
        if wildcards.table != "effects":
            return None
        return {task: [list(pair) for pair in self._plan.comparisons(task)] for task in self._plan.tasks}

    def table_inputs(self, wildcards: Any) -> list[str]:
        runs, pieces = self._table(wildcards)
        inputs = [*runs, *pieces.values()]
        with stop_on_error():
            file = RESULTS / "tables" / f"{wildcards.table}.csv"
            changed = table_changed(self._freshness, file, inputs, self._comparisons(wildcards))
        return [each.manifest for each in inputs] + ([self._freshness.stamp()] if changed else [])
