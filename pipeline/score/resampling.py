"""Each metric of a run's saved predictions, for many weightings of the rows at once.

A bootstrap sample is a count for each row. So a metric here takes weights [B, rows], and gives [B] scores.
With weights of 1 they are the scores of `metrics.py`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from pipeline.score.metrics import NO_RELATION, entities, relation_of
from pipeline.tasks import Task

Metric = Callable[[np.ndarray], np.ndarray]


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ values / weights.sum(1)


def _pearson(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`x` and `y` are [rows], or [B, rows]."""
    shares = weights / weights.sum(1, keepdims=True)
    x, y = (each - (shares * each).sum(1, keepdims=True) for each in (x, y))
    spread = (shares * x * x).sum(1) * (shares * y * y).sum(1)
    return (shares * x * y).sum(1) / np.sqrt(np.where(spread > 1e-60, spread, np.nan))


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[B, rows]: each row's mean rank in each sample."""
    order = np.argsort(values, kind="stable")
    _, starts, group = np.unique(values[order], return_index=True, return_inverse=True)
    counts = np.add.reduceat(weights[:, order], starts, axis=1)
    return (counts.cumsum(1) - (counts - 1) / 2)[:, group[np.argsort(order)]]


def _roc_auc(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    positives, negatives = weights @ positive, weights @ ~positive
    rank_sum = (_ranks(scores, weights) * weights) @ positive
    return (rank_sum - positives * (positives + 1) / 2) / np.where(
        positives * negatives, positives * negatives, np.nan
    )


def _defined_mean(metrics: Sequence[Metric], weights: np.ndarray) -> np.ndarray:
    scores = np.stack([metric(weights) for metric in metrics])
    return np.nansum(scores, axis=0) / (~np.isnan(scores)).sum(0)


def _mean_f1(rows: Iterable[tuple[Sequence[str], ...]], of_true_classes: bool = False) -> Metric:
    """For each row, the classes of its right answers, of its true items, and of its predicted ones."""
    from scipy.sparse import coo_array

    classes: dict[str, int] = {}
    tallies: list[Counter[tuple[int, int]]] = [Counter(), Counter(), Counter()]
    count = 0
    for count, row in enumerate(rows, start=1):
        for tally, names in zip(tallies, row, strict=True):
            tally.update((count - 1, classes.setdefault(name, len(classes))) for name in names)
    shape = (count, max(len(classes), 1))
    matrices = [
        coo_array((list(each.values()), np.array(list(each), int).reshape(-1, 2).T), shape).tocsr()
        for each in tallies
    ]

    def metric(weights: np.ndarray) -> np.ndarray:
        right, true, predicted = (weights @ matrix for matrix in matrices)  # [B, classes]
        present = (true if of_true_classes else true + predicted) > 0
        total = (2 * right / np.maximum(true + predicted, 1)).sum(1)
        return total / (present.sum(1) if of_true_classes else np.maximum(present.sum(1), 1))

    return metric


def _label_f1(
    pairs: Iterable[Iterable[tuple[str, str]]], name: Callable[[str], str | None], **options: bool
) -> Metric:
    """Each row has pairs of a true and a predicted label. `name` gives a label's class, or None for none."""

    def classes(labels: Iterable[str]) -> list[str]:
        return [each for each in map(name, labels) if each is not None]

    rows = (list(row) for row in pairs)
    return _mean_f1(
        (
            (classes(a for a, b in row if a == b), classes(a for a, _ in row), classes(b for _, b in row))
            for row in rows
        ),
        **options,
    )


def _tagging(task: Task, saved: pd.DataFrame) -> dict[str, Metric]:
    rows = [list(zip(*tags, strict=True)) for tags in zip(saved["label"], saved["prediction"], strict=True)]
    if "entity_f1" not in task.metrics:
        right, words = np.array([(sum(a == b for a, b in row), len(row)) for row in rows]).T
        return {
            "accuracy": lambda weights: weights @ right / (weights @ words),
            "macro_f1": _label_f1(rows, str),
        }
    found = zip(map(entities, saved["label"]), map(entities, saved["prediction"]), strict=True)
    types = ([(a[2:], b[2:]) for a, b in row] for row in rows)
    return {
        "entity_f1": _mean_f1(tuple(["any"] * len(each) for each in (a & b, a, b)) for a, b in found),
        "token_f1": _label_f1(types, lambda kind: "any" if kind else None),
    }


def _classification(task: Task, saved: pd.DataFrame) -> dict[str, Metric]:
    truth, guessed = saved["label"].to_numpy(str), saved["prediction"].to_numpy(str)
    rows, last = [[pair] for pair in zip(truth, guessed, strict=True)], task.labels[-1]

    def relation(label: str) -> str | None:
        return None if relation_of(label).lower() in NO_RELATION else relation_of(label)

    makers: dict[str, Callable[[], Metric]] = {
        "accuracy": lambda: partial(_mean, truth == guessed),
        "f1": lambda: _label_f1(rows, lambda label: label if label == last else None),
        "matthews": lambda: lambda weights: np.nan_to_num(_pearson(truth == last, guessed == last, weights)),
        "macro_f1": lambda: (
            _label_f1(rows, relation, of_true_classes=True)
            if task.kind == "relation"
            else _label_f1(rows, str)
        ),
        "roc_auc": lambda: partial(
            _defined_mean,
            [
                partial(_roc_auc, truth == label, saved[f"probability_{label}"].to_numpy())
                for label in (task.labels if len(task.labels) > 2 else [last])
            ],
        ),
    }
    return {name: makers[name]() for name in task.metrics}


def _targets(task: Task, saved: pd.DataFrame) -> dict[str, Metric]:
    def of(metric: str, target: str) -> Metric:
        suffix = f"_{target}" if len(task.labels) > 1 else ""
        known = saved[f"label{suffix}"].notna().to_numpy()
        answers = f"{'probability' if task.kind == 'multilabel' else 'prediction'}{suffix}"
        truth, outputs = (saved[column].to_numpy(float)[known] for column in (f"label{suffix}", answers))
        functions: dict[str, Metric] = {
            "mae": lambda weights: _mean(np.abs(truth - outputs), weights),
            "rmse": lambda weights: np.sqrt(_mean((truth - outputs) ** 2, weights)),
            "pearson": lambda weights: _pearson(truth, outputs, weights),
            "spearman": lambda weights: _pearson(_ranks(truth, weights), _ranks(outputs, weights), weights),
            "roc_auc": lambda weights: _roc_auc(truth == 1, outputs, weights),
        }
        return lambda weights: (
            functions[metric](weights[:, known]) if known.any() else np.full(len(weights), np.nan)
        )

    if task.named_by_target:
        return {target: of("mae", target) for target in task.labels}
    if len(task.labels) == 1:
        return {metric: of(metric, task.labels[0]) for metric in task.metrics}
    metrics = {f"{metric}_{target}": of(metric, target) for metric in task.metrics for target in task.labels}
    return (
        {"roc_auc": partial(_defined_mean, list(metrics.values()))} | metrics
        if task.kind == "multilabel"
        else metrics
    )


def weighted_metrics(task: Task, saved: pd.DataFrame) -> dict[str, Metric]:
    """`saved` is one split's predictions. A score that a sample leaves undefined is NaN."""
    if task.kind in ("regression", "multilabel"):
        return _targets(task, saved)
    return (_tagging if task.kind == "tagging" else _classification)(task, saved)
