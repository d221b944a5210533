"""Metrics against scikit-learn, SciPy and seqeval."""

import math

import numpy as np
import pytest
import seqeval.metrics
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

from pipeline.read.conll import to_iob2
from pipeline.score import metrics
from pipeline.tasks import TASKS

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
