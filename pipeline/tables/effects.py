"""`effects.csv`: each comparison's difference in each metric, with its interval and verdict."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.errors import PipelineError
from pipeline.jobs.manifest import read_json, weakest
from pipeline.plan.comparisons import question
from pipeline.runs import Contrast, RunKey
from pipeline.score.intervals import bootstrap_weights, discoveries, paired_effect
from pipeline.score.resampling import weighted_metrics
from pipeline.score.results import METRICS
from pipeline.tables.axes import AXES, axis_values, place, placed, varying, with_whole_sizes
from pipeline.tables.finished import Keys, Run, finished_runs
from pipeline.tables.gather import Table, data_notes
from pipeline.tasks import Task

COLUMNS = ["task", "metric", "a", "b", "delta", "low", "high", "verdict", "data", *AXES]
METHOD = (
    "delta is a minus b. low and high bound its 95% interval, from a paired bootstrap over the examples and "
    "the spread between seeds. The verdict is on a. It keeps the seeds' whole variance and is corrected for "
    "the number of comparisons in the task, so it can be unclear although the interval excludes 0."
)


def uncovered(seeds: int) -> str:
    """The variance that the intervals leave out."""
    note = "Pretraining ran once, so the intervals do not cover its variance."
    return note + (" Nor do they cover that between seeds, since there is only one." if seeds == 1 else "")


class _Row(NamedTuple):
    # For each metric and seed: the score, and the score in each bootstrap sample.
    scores: dict[str, dict[int | None, tuple[float, np.ndarray]]]
    ids: list[str]
    data: str | None


def _resampled(runs: list[Run]) -> _Row:
    scores: dict[str, dict[int | None, tuple[float, np.ndarray]]] = defaultdict(dict)
    for run in runs:
        task, folder = run.task.narrowed(run.key.target), Path(run.folder)
        saved = pd.read_parquet(folder / "predictions" / f"{task.report_split}.parquet")
        metrics = weighted_metrics(task, saved)
        with np.errstate(invalid="ignore", divide="ignore"):
            chunks = [
                [metric(weights) for metric in metrics.values()] for weights in bootstrap_weights(len(saved))
            ]
        observed = read_json(folder / METRICS)["metrics"][task.report_split]
        for name, resampled in zip(metrics, np.hstack(chunks), strict=True):
            scores[name][run.key.seed] = np.nan if observed[name] is None else observed[name], resampled
    return _Row(scores, saved["id"].tolist(), weakest(run.manifest["data"] for run in runs))


def _task_effects(
    task: Task, groups: Mapping[RunKey, list[Run]], contrasts: Sequence[Contrast]
) -> list[dict[str, Any]]:
    # By folders, since a plain encoder's runs stand beside each network.
    known: dict[tuple[str, ...], _Row] = {}

    def row(key: RunKey) -> _Row:
        if (folders := tuple(run.folder for run in groups[key])) not in known:
            known[folders] = _resampled(groups[key])
        return known[folders]

    found: list[dict[str, Any]] = []
    for a, b, asked in contrasts:
        ours, theirs = row(a), row(b)
        if ours.ids != theirs.ids:
            raise PipelineError(
                f"{a.variant} and {b.variant} were scored on different rows of "
                f"{placed(task.name, place(a, varying(groups)))}, so they cannot be paired. "
                "Add --forcerun finetune_cell to build them again."
            )
        for metric, seeds in ours.scores.items():
            pairs = [(scores, theirs.scores[metric][seed]) for seed, scores in seeds.items()]
            differences, resampled = (
                np.array([one[at] - other[at] for one, other in pairs]) for at in (0, 1)
            )
            effect = paired_effect(differences, resampled, len(ours.ids))
            names = {"task": task.name, "metric": metric, "a": a.variant, "b": b.variant, "question": asked}
            data = {"data": weakest([ours.data, theirs.data])}
            found.append(names | effect._asdict() | data | axis_values(a))
    # Over all axes at once: each further encoder or size is one more chance of a false verdict.
    passed = discoveries([each["p"] for each in found], [each["question"] for each in found])
    for each, is_clear in zip(found, passed, strict=True):
        is_gain = (each["delta"] < 0) == task.is_error(each["metric"])
        each["verdict"] = "unclear" if not is_clear else "better" if is_gain else "worse"
    return found


def _contrasts(task: str, compared: Contrast | Sequence[str], rows: Collection[RunKey]) -> list[Contrast]:
    """A pair of names stands for its contrast within each network, encoder and size."""
    if isinstance(compared, Contrast):
        return [compared]
    a, b = compared
    found = [
        Contrast(ours, theirs, question(a, b))
        for ours in rows
        for theirs in rows
        if (ours.variant, theirs.variant, ours.size) == (a, b, theirs.size)
        and _agree(ours.network, theirs.network)
        and _agree(ours.encoder, theirs.encoder)
    ]
    if not found:
        raise PipelineError(f"the runs of {task} hold no {a} and {b} of one network, encoder and size.")
    return found


def _agree(one: str | None, other: str | None) -> bool:
    return one is None or other is None or one == other


def effects_table(
    runs: Sequence[str], comparisons: Mapping[str, Sequence[Contrast | Sequence[str]]], keys: Keys = None
) -> Table:
    """Contrasts name their rows by `keys`. Without those, give pairs of names."""
    finished, found = finished_runs(runs, keys), []
    for name, listed in comparisons.items():
        groups = defaultdict(list)
        for run in finished:
            if run.key.task == name:
                groups[run.key.row].append(run)
        if contrasts := [each for compared in listed for each in _contrasts(name, compared, groups)]:
            found += _task_effects(groups[contrasts[0].a][0].task, groups, contrasts)
    frame = with_whole_sizes(pd.DataFrame(found, columns=COLUMNS))
    notes = [METHOD, uncovered(len({run.key.seed for run in finished})), *data_notes(frame)]
    manifests = [run.manifest for run in finished]
    if {"bf16", "fp32"} <= {each.get("precision") for each in manifests if each["stage"] == "runs"}:
        notes.append("Some runs were trained in bf16 and some in fp32. The setting `precision` fixes one.")
    return Table(frame, notes=notes)
