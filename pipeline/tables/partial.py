"""Tables of what has finished so far, with their gaps marked."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from pipeline.cells import CELLS, Cell
from pipeline.locations import RESULTS
from pipeline.plan.artifact import Artifact
from pipeline.plan.freshness import Freshness
from pipeline.plan.plan import Plan
from pipeline.tables.gather import Table
from pipeline.tables.write import PARTIAL, gather, save_table

_NOTE = (
    "Unfinished: a score is left out until all of its runs are done, and `missing` names those that are not."
)


def write_partial_tables(plan: Plan, names: Iterable[str]) -> list[Path]:
    """Returns the CSV files. A table of which nothing has finished is not written."""
    freshness, written = Freshness(), []

    def finished(artifact: Artifact) -> bool:
        return Path(artifact.manifest).exists() and not freshness.data_changed(artifact)

    for name in (each for each in names if each in plan.score_tables):
        runs, pieces = plan.table(name)
        missing = [run for run in runs if not finished(run)]
        # A mean over fewer seeds than its neighbours' would pass for the real thing.
        gaps = set(map(_score_of, missing))
        usable = [run for run in runs if _score_of(run) not in gaps]
        path = RESULTS / "tables" / PARTIAL / f"{name}.csv"
        if not any(run.stage != "baselines" for run in usable):
            for stale in path.parent.glob(f"{name}.*"):
                stale.unlink()
            continue
        tasks = {run.settings["task"] for run in usable}
        counted = {task: each.folder for task, each in pieces.items() if task in tasks}
        table = gather(name, [run.folder for run in usable], counted)
        save_table(path, _with_gaps(table, runs, missing, by_task=name not in pieces))
        written.append(path)
    return written


def _score_of(run: Artifact) -> tuple[str, str, str | None]:
    return run.settings["task"], run.settings["cell"], run.settings.get("target")


def _with_gaps(table: Table, runs: list[Artifact], missing: list[Artifact], by_task: bool) -> Table:
    """Every row and column that the whole table will have. `by_task`: its columns are tasks."""

    def row_of(run: Artifact) -> dict[str, str]:
        if run.stage == "fcm":
            return {key: run.settings[key] for key in ("model", "features", "vectors")}
        return Cell.parse(run.settings["cell"])._asdict()

    runs = [run for run in runs if run.stage == "fcm" or run.settings["cell"] in CELLS]
    lacking = defaultdict(list)
    for run in missing:
        target = [run.settings["target"]] if "target" in run.settings else []
        lacking[run.settings["cell"]].append(
            " ".join([run.settings["task"], *target, f"seed {run.settings.get('seed')}"])
        )
    rows = {
        run.settings["cell"]: row_of(run)
        | {"missing": "; ".join(dict.fromkeys(lacking[run.settings["cell"]]))}
        for run in runs
    }
    keys = list(row_of(runs[0]))
    planned = dict.fromkeys(run.settings["task"] if by_task else run.settings.get("target") for run in runs)
    scores = (
        [each for each in table.rows.columns if each not in (*keys, "data")]
        if None in planned
        else list(planned)
    )
    frame = pd.DataFrame(rows.values()).merge(table.rows, how="left", on=keys)
    frame = frame.reindex(columns=[*keys, *scores, "data", "missing"]).fillna({"data": ""})
    baselines = table.baselines.reindex(columns=frame.columns).assign(missing="")
    return Table(frame, baselines, [_NOTE, *table.notes], table.spreads)
