"""Metrics against scikit-learn, SciPy and seqeval."""

import math
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import seqeval.metrics
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

from pipeline.read.conll import to_iob2
from pipeline.score import metrics
from pipeline.tasks import TASKS, custom_task

TAG = st.sampled_from(TASKS["conll"].labels)


@given(st.lists(st.lists(st.tuples(TAG, TAG), min_size=1, max_size=8), min_size=1, max_size=5))
@settings(deadline=None, derandomize=True, max_examples=200)
def test_tagging_scores_agree_with_seqeval_and_sklearn(sentences):
    truth, predicted = ([[pair[side] for pair in pairs] for pairs in sentences] for side in (0, 1))
    assert metrics.entity_f1(truth, predicted) == pytest.approx(
        seqeval.metrics.f1_score(truth, predicted, zero_division=0)
    )
    types = [[tag[2:] or "O" for tags in side for tag in tags] for side in (truth, predicted)]
    expected = sk.f1_score(*types, labels=["PER", "ORG", "LOC", "MISC"], average="micro", zero_division=0)
    assert metrics.token_f1(truth, predicted) == pytest.approx(expected)


def test_iob1_has_three_entities():
    tags = ["I-PER", "I-PER", "O", "I-LOC", "B-LOC"]
    assert to_iob2(tags) == ["B-PER", "I-PER", "O", "B-LOC", "B-LOC"]
    assert (
        metrics.entities(tags)
        == metrics.entities(to_iob2(tags))
        == {("PER", 0, 1), ("LOC", 3, 3), ("LOC", 4, 4)}
    )


@pytest.mark.parametrize("seed", range(5))
def test_glue_scores_agree_with_sklearn_and_scipy(seed):
    random = np.random.default_rng(seed)
    truth, predicted = random.integers(2, size=(2, 50))
    logits = list(np.eye(2)[predicted][:, None])
    assert metrics.score(TASKS["cola"], list(truth[:, None]), logits) == pytest.approx(
        {"matthews": sk.matthews_corrcoef(truth, predicted), "accuracy": sk.accuracy_score(truth, predicted)}
    )
    assert metrics.score(TASKS["mrpc"], list(truth[:, None]), logits)["f1"] == pytest.approx(
        sk.f1_score(truth, predicted)
    )
    scores, guesses = random.integers(6, size=50).astype(float), random.normal(size=50).round(1)
    assert metrics.score(TASKS["stsb"], list(scores[:, None]), list(guesses[:, None, None])) == pytest.approx(
        {"pearson": stats.pearsonr(scores, guesses)[0], "spearman": stats.spearmanr(scores, guesses)[0]}
    )


def test_constant_predictions():
    truth, constant = np.array([0, 1, 1]), np.zeros(3, int)
    assert metrics.matthews(truth, constant) == metrics.binary_f1(truth, constant) == 0
    assert math.isnan(metrics.pearson(truth, constant))


def own(kind, names, labels):
    return replace(custom_task("own", "text", kind), metrics=names, labels=labels)


@pytest.mark.parametrize("seed", range(3))
def test_weighted_scores_agree_with_sklearn_and_scipy(seed):
    random = np.random.default_rng(seed)
    weights, (truth, predicted) = random.integers(4, size=(3, 60)), random.integers(3, size=(2, 60))
    odds = metrics.class_probabilities(random.normal(size=(60, 3)).round())
    values, guesses = random.normal(size=(2, 60)).round(1)
    classes = own("classification", ("accuracy", "macro_f1", "roc_auc"), ("a", "b", "c"))
    two = own("classification", ("f1", "matthews"), ("a", "b"))
    target = own("regression", ("rmse", "mae", "pearson", "spearman"), ("y",))
    found = (
        metrics.class_metrics(classes, truth, predicted, lambda: odds)
        | metrics.class_metrics(two, truth % 2, predicted % 2, None)
        | metrics.target_metrics(target, values[:, None], guesses[:, None])
    )
    for at, counts in enumerate(weights):
        weighted, drawn = {"sample_weight": counts}, (values.repeat(counts), guesses.repeat(counts))
        assert {name: metric(weights.astype(float))[at] for name, metric in found.items()} == pytest.approx(
            {
                "accuracy": sk.accuracy_score(truth, predicted, **weighted),
                "macro_f1": sk.f1_score(truth, predicted, average="macro", **weighted),
                "roc_auc": sk.roc_auc_score(truth, odds, multi_class="ovr", **weighted),
                "f1": sk.f1_score(truth % 2, predicted % 2, **weighted),
                "matthews": sk.matthews_corrcoef(truth % 2, predicted % 2, **weighted),
                "rmse": sk.root_mean_squared_error(values, guesses, **weighted),
                "mae": sk.mean_absolute_error(values, guesses, **weighted),
                "pearson": stats.pearsonr(*drawn)[0],
                "spearman": stats.spearmanr(*drawn)[0],
            },
            abs=1e-12,
        )


def test_the_plain_functions_agree_with_sklearn_and_scipy():
    random = np.random.default_rng(0)
    labels, values = random.integers(2, size=(2, 40)), random.normal(size=(2, 40)).round(1)
    for function, reference, arguments in [
        (metrics.accuracy, sk.accuracy_score, labels),
        (metrics.binary_f1, sk.f1_score, labels),
        (metrics.macro_f1, partial(sk.f1_score, average="macro"), (labels[0] * 2, labels.sum(0))),
        (metrics.matthews, sk.matthews_corrcoef, labels),
        (metrics.roc_auc, sk.roc_auc_score, (labels[0], values[0])),
        (metrics.rmse, sk.root_mean_squared_error, values),
        (metrics.mae, sk.mean_absolute_error, values),
        (metrics.pearson, lambda *sides: stats.pearsonr(*sides)[0], values),
        (metrics.spearman, lambda *sides: stats.spearmanr(*sides)[0], values),
    ]:
        assert function(*arguments) == pytest.approx(reference(*arguments), abs=1e-12), function.__name__


def test_a_sample_that_draws_only_equal_predictions_has_no_correlation():
    """The mean of three times 0.1 is not 0.1, so rounding alone would give them a spread."""
    truth, predicted = np.array([[1.0], [2], [4], [8]]), np.array([[0.1], [0.1], [0.1], [0.7]])
    for metric in metrics.target_metrics(TASKS["stsb"], truth, predicted).values():
        assert np.isnan(metric(np.array([[1.0, 1, 1, 0], [1, 1, 1, 1]]))).tolist() == [True, False]


def test_scoring_needs_neither_pandas_nor_scipy():
    code = """
import sys
sys.modules.update(pandas=None, scipy=None)
import numpy as np
from pipeline.score.metrics import score
from pipeline.tasks import TASKS
for name in ("mrpc", "conll", "semeval"):
    task, truth = TASKS[name], [np.array([0]), np.array([1])]
    assert set(score(task, truth, [np.eye(len(task.labels))[row] for row in truth]).values()) == {1}
"""
    subprocess.run([sys.executable, "-c", code], check=True)
