"""What an FCM run writes beside its scores: the official answer file, and each prediction's explanation."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from torch import Tensor

from pipeline.fcm.factors import Factors
from pipeline.jobs.manifest import FORMAT_VERSION
from pipeline.read.lines import Row
from pipeline.score.results import Predictions, require_finite, warn_if_constant, write_results
from pipeline.tasks import Task


class Explained(NamedTuple):
    graph: Row
    factors: Factors
    scores: np.ndarray  # [labels]
    shares: np.ndarray  # [I] of the highest score


def explained_rows(
    graphs: Sequence[Row],
    factors: Sequence[Factors],
    batches: Iterable[tuple[Sequence[int], tuple[Tensor, Tensor]]],
) -> list[Explained]:
    """Split each batch's scores and shares by row, and put the rows in their order."""
    found = {}
    for rows, (scores, shares) in batches:
        parts = np.split(shares.cpu().numpy(), np.cumsum([len(factors[row].factor) for row in rows])[:-1])
        for row, score, part in zip(rows, scores.cpu().numpy(), parts, strict=True):
            found[row] = Explained(graphs[row], factors[row], score, part)
    require_finite(each.scores for each in found.values())
    return [found[row] for row in sorted(found)]


def as_predictions(graphs: Sequence[Row], scores: Iterable[np.ndarray]) -> Predictions:
    truth = [np.array(graph["label"], dtype=np.int64) for graph in graphs]
    return Predictions([graph["id"] for graph in graphs], truth, [row[None] for row in scores])


def predictions_of(rows: Sequence[Explained]) -> Predictions:
    return as_predictions([row.graph for row in rows], (row.scores for row in rows))


def explanation(row: Explained, labels: Sequence[str], feature_names: Sequence[str]) -> list[Row]:
    """A record for each word and feature. Their shares add up to the score."""
    positions = row.factors.position[row.factors.factor].tolist()
    return [
        {
            "prediction": labels[int(row.scores.argmax())],
            "score": float(row.scores.max()),
            "position": position,
            "word": row.graph["nodes"][position],
            "feature": feature_names[feature],
            "share": share,
        }
        for position, feature, share in zip(positions, row.factors.feature, row.shares.tolist(), strict=True)
    ]


def write_outputs(
    out: Path, task: Task, feature_names: Sequence[str], test: list[Explained], other: dict[str, Predictions]
) -> dict[str, Any]:
    """`other` has the held-out predictions that chose the rates and the epoch."""
    details = write_results(out, task, {**other, task.report_split: predictions_of(test)})
    warn_if_constant(task, details)
    answers = (f"{row.graph['id']}\t{task.labels[row.scores.argmax()]}\n" for row in test)
    (out / "answers.txt").write_text("".join(answers), encoding="utf-8")
    records = [
        {"id": row.graph["id"], **record}
        for row in test
        for record in explanation(row, task.labels, feature_names)
    ]
    table = pa.Table.from_pylist(records, metadata={"format_version": str(FORMAT_VERSION)})
    pq.write_table(table, out / "explanations.parquet")
    return details
