"""The metrics, in NumPy: importing scikit-learn would cost each job a second. Tests compare the two."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from pipeline.tasks import Task

Entity = tuple[str, int, int]
NO_RELATION = ("other", "no_relation")


def accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.mean(truth == predicted))


def _f1(right: int, true: int, predicted: int) -> float:
    return 2 * right / (true + predicted) if right else 0.0


def binary_f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Of class 1."""
    return _f1(
        int(np.sum((truth == 1) & (predicted == 1))), int(np.sum(truth == 1)), int(np.sum(predicted == 1))
    )


def pearson(truth: np.ndarray, predicted: np.ndarray) -> float:
    """NaN if either side is constant."""
    if np.ptp(truth) == 0 or np.ptp(predicted) == 0:
        return math.nan
    return float(np.corrcoef(truth, predicted)[0, 1])


def matthews(truth: np.ndarray, predicted: np.ndarray) -> float:
    """For two classes it is Pearson's r, and by convention 0 if either side is constant."""
    return float(np.nan_to_num(pearson(truth, predicted)))


def spearman(truth: np.ndarray, predicted: np.ndarray) -> float:
    return pearson(_ranks(truth), _ranks(predicted))


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ties share their mean rank."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[group]


def entities(tags: Sequence[str]) -> set[Entity]:
    """(type, first, last), as conlleval reads tags: an `I-` that continues nothing opens an entity."""
    found, start, kind = set(), 0, ""
    for index, tag in enumerate([*tags, "O"]):
        if tag != f"I-{kind}":
            if kind:
                found.add((kind, start, index - 1))
            start, kind = index, tag[2:]
    return found


def entity_f1(truth: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]) -> float:
    pairs = [(entities(one), entities(other)) for one, other in zip(truth, predicted, strict=True)]
    return _f1(
        sum(len(a & b) for a, b in pairs), sum(len(a) for a, _ in pairs), sum(len(b) for _, b in pairs)
    )


def token_f1(truth: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]) -> float:
    """Micro-F1 of the tokens' entity types, with `O` left out."""
    true, guessed = (np.array([tag[2:] for tags in side for tag in tags]) for side in (truth, predicted))
    return _f1(
        int(np.sum((true == guessed) & (true != ""))), int(np.sum(true != "")), int(np.sum(guessed != ""))
    )


def relation_f1(truth: Sequence[str], predicted: Sequence[str | None]) -> float:
    """SemEval-2010 Task 8's official score: the mean F1 of the true labels' relations, without Other.

    A relation's two directions are one class, in which the wrong direction is a mistake. None is no answer.
    """
    true, answered = Counter(map(relation_of, truth)), Counter(map(relation_of, filter(None, predicted)))
    right = Counter(relation_of(one) for one, other in zip(truth, predicted, strict=True) if one == other)
    scores = [
        _f1(right[name], true[name], answered[name]) for name in true if name.lower() not in NO_RELATION
    ]
    return sum(scores) / len(scores) if scores else math.nan


def relation_of(label: str) -> str:
    return label.removesuffix("(e1,e2)").removesuffix("(e2,e1)")


def macro_f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The mean over the classes that are true or predicted somewhere."""
    return float(
        np.mean([binary_f1(truth == each, predicted == each) for each in np.union1d(truth, predicted)])
    )


def roc_auc(truth: np.ndarray, scores: np.ndarray) -> float:
    """Of class 1. NaN unless both classes occur."""
    positives, negatives = int(np.sum(truth == 1)), int(np.sum(truth != 1))
    if not positives or not negatives:
        return math.nan
    return float(
        (_ranks(scores)[truth == 1].sum() - positives * (positives + 1) / 2) / (positives * negatives)
    )


def rmse(truth: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.sqrt(np.mean((truth - predicted) ** 2)))


def mae(truth: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.mean(np.abs(truth - predicted)))


def class_probabilities(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def _defined_mean(values: Iterable[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan


_METRICS: dict[str, Callable[..., float]] = {
    "accuracy": accuracy,
    "f1": binary_f1,
    "macro_f1": macro_f1,
    "matthews": matthews,
    "roc_auc": roc_auc,
    "rmse": rmse,
    "mae": mae,
    "pearson": pearson,
    "spearman": spearman,
    "entity_f1": entity_f1,
    "token_f1": token_f1,
}


def score(task: Task, truth: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> dict[str, float]:
    """For each row, `outputs` has [1, classes] logits, [n, tags] logits or [1, targets] values."""
    if task.kind in ("regression", "multilabel"):
        return _target_scores(task, np.stack(truth), np.concatenate(outputs))
    names = np.array(task.labels)
    if "entity_f1" in task.metrics:
        tags = [names[row].tolist() for row in truth], [names[row.argmax(1)].tolist() for row in outputs]
        return {name: _METRICS[name](*tags) for name in task.metrics}
    true, logits = np.concatenate(truth), np.concatenate(outputs)
    guessed = logits.argmax(1)
    scores = {name: _METRICS[name](true, guessed) for name in task.metrics if name != "roc_auc"}
    if task.kind == "relation":
        scores["macro_f1"] = relation_f1(names[true].tolist(), names[guessed].tolist())
    if "roc_auc" in task.metrics:
        # Each class against the rest. Of two classes, the log-odds keep apart what would round to 1.
        columns = (
            {1: logits[:, 1] - logits[:, 0]}
            if len(names) == 2
            else dict(enumerate(class_probabilities(logits).T))
        )
        scores["roc_auc"] = _defined_mean(roc_auc(true == each, column) for each, column in columns.items())
    return {name: scores[name] for name in task.metrics}


def _target_scores(task: Task, truth: np.ndarray, outputs: np.ndarray) -> dict[str, float]:
    """Each target is scored on the rows that have it. SMP's errors are named after their targets alone."""

    def of(metric: str, at: int) -> float:
        known = ~np.isnan(truth[:, at])
        return _METRICS[metric](truth[known, at], outputs[known, at]) if known.any() else math.nan

    if task.named_by_target:
        return {target: of("mae", at) for at, target in enumerate(task.labels)}
    if len(task.labels) == 1:
        return {metric: of(metric, 0) for metric in task.metrics}
    scores = {
        f"{metric}_{target}": of(metric, at)
        for metric in task.metrics
        for at, target in enumerate(task.labels)
    }
    return {"roc_auc": _defined_mean(scores.values())} | scores if task.kind == "multilabel" else scores
