"""A task's effects in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from pipeline.cells import CELLS, Cell
from pipeline.controls import CONTROLS
from pipeline.tasks import Task


class Finding(NamedTuple):
    question: str
    answer: str
    evidence: str


def main_metrics(task: Task) -> list[str]:
    """The task's first metric, or with several regression targets, that of each."""
    if task.kind != "regression" or (len(task.labels) == 1 and task.metrics != ("mae",)):
        return [task.metrics[0]]
    return [target if task.metrics == ("mae",) else f"{task.metrics[0]}_{target}" for target in task.labels]


def _questions(task: Task, a: str, b: str) -> Iterator[str]:
    """Those that a comparison bears on. FCM's contextual rows end in their cell."""
    name, (other, _, control) = a.split("/")[-1], b.split("/")[-1].partition(":")
    if control:
        yield f"Does the network beat its twin with {getattr(CONTROLS[control], task.domain)} ({control})?"
    elif name not in CELLS:
        yield "Do the parse and entity types help FCM?"
    else:
        cell = Cell.parse(name)
        if cell.has_network and other == cell.plain:
            yield "Does the network beat the plain encoder?"
        if other == cell.unpretrained:
            yield "Does pretraining on structure help?"


def _answer(better: int, worse: int, total: int) -> str:
    if better and worse:
        return "Mixed"
    if better:
        return "Yes" if better == total else "In part"
    return "No" if worse == total else "No, and at times worse" if worse else "Not shown"


def _evidence(rows: pd.DataFrame) -> str:
    counts = ", ".join(f"{count} {verdict}" for verdict, count in rows["verdict"].value_counts().items())
    clear = rows[rows["verdict"] != "unclear"]
    shown = (clear if len(clear) else rows).dropna(subset=["low"])
    if shown.empty:
        return f"{counts}. The scores are undefined."
    top = shown.loc[(shown["delta"].abs() / (shown["high"] - shown["low"] + 1e-300)).idxmax()]
    lead = "" if len(rows) == 1 else f"Of {len(rows)} comparisons: {counts}. Strongest: "
    return (
        f"{lead}{top.a} against {top.b}, {top.metric} {top.delta:+.3g} ({top.low:+.3g} to {top.high:+.3g})."
    )


def findings(task: Task, effects: pd.DataFrame) -> list[Finding]:
    rows = effects[effects["metric"].isin(main_metrics(task))]
    asked = rows.assign(
        question=[list(_questions(task, a, b)) for a, b in zip(rows["a"], rows["b"], strict=True)]
    )
    found = []
    for question, group in asked.explode("question").groupby("question", sort=False):
        better, worse = (int((group["verdict"] == verdict).sum()) for verdict in ("better", "worse"))
        found.append(Finding(str(question), _answer(better, worse, len(group)), _evidence(group)))
    return found
