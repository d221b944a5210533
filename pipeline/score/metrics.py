"""The metrics, in NumPy: importing scikit-learn would cost each job a second. Tests compare the two."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from pipeline.tasks import Task

Entity = tuple[str, int, int]
_NO_RELATION = ("other", "no_relation")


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
    true, answered = Counter(map(_relation, truth)), Counter(map(_relation, filter(None, predicted)))
    right = Counter(_relation(one) for one, other in zip(truth, predicted, strict=True) if one == other)
    scores = [
        _f1(right[name], true[name], answered[name]) for name in true if name.lower() not in _NO_RELATION
    ]
    return sum(scores) / len(scores) if scores else math.nan


def _relation(label: str) -> str:
    return label.removesuffix("(e1,e2)").removesuffix("(e2,e1)")


_METRICS: dict[str, Callable[..., float]] = {
    "accuracy": accuracy,
    "f1": binary_f1,
    "matthews": matthews,
    "pearson": pearson,
    "spearman": spearman,
    "entity_f1": entity_f1,
    "token_f1": token_f1,
}


def score(task: Task, truth: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> dict[str, float]:
    """For each row, `outputs` has [1, classes] logits, [n, tags] logits or [1, targets] values.

    A mean absolute error is named after its target.
    """
    sides: tuple[object, object]
    if task.kind == "tagging":
        names = np.array(task.labels)
        sides = [names[row].tolist() for row in truth], [names[row.argmax(1)].tolist() for row in outputs]
    elif task.kind == "relation":
        names = np.array(task.labels)
        true, guessed = names[np.concatenate(truth)], names[np.concatenate(outputs).argmax(1)]
        return {"macro_f1": relation_f1(true.tolist(), guessed.tolist()), "accuracy": accuracy(true, guessed)}
    elif task.kind == "classification":
        sides = np.concatenate(truth), np.concatenate(outputs).argmax(1)
    elif task.metrics == ("mae",):
        errors = np.abs(np.stack(truth) - np.concatenate(outputs)).mean(axis=0)
        return dict(zip(task.labels, errors.tolist(), strict=True))
    else:
        sides = np.concatenate(truth), np.concatenate(outputs)[:, 0]
    return {name: _METRICS[name](*sides) for name in task.metrics}
