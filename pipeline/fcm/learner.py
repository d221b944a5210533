"""FCM on static word vectors, trained with AdaGrad. It is so small that it always runs on the CPU."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding

from pipeline.fcm.adagrad import AdaGrad
from pipeline.fcm.factors import Featuriser, factor_fields
from pipeline.fcm.model import Fcm, FcmShape
from pipeline.lexicon.vectors import WordVectors
from pipeline.read.lines import Row

_EVALUATION_ROWS = 256
# From zero, AdaGrad's first step has the full rate, however rare the feature, and typed features overfit.
_FIRST_SQUARES = 1.0


class Sentences:
    """Parsed rows as factors, with a vocabulary of just the words that factors hold."""

    def __init__(self, graphs: Sequence[Row], featuriser: Featuriser, vectors: WordVectors) -> None:
        self.graphs, self.factors = graphs, [featuriser.factors(graph) for graph in graphs]
        index = {"": 0}
        self._word_ids = []
        for graph, factors in zip(graphs, self.factors, strict=True):
            spellings = [vectors.spelling(graph["nodes"][at]) if at >= 0 else "" for at in factors.words.flat]
            ids = [index.setdefault(spelling, len(index)) for spelling in spellings]
            self._word_ids.append(np.array(ids, dtype=np.int64).reshape(factors.words.shape))
        self.vocabulary = list(index)
        self.vectors = torch.from_numpy(vectors.of(self.vocabulary))  # [vocabulary, width]
        self.unknown_share = float(np.mean(np.concatenate([ids[:, 0] for ids in self._word_ids]) == 0))

    def batch(self, rows: Sequence[int]) -> dict[str, Tensor]:
        fields = factor_fields([self.factors[row] for row in rows])
        fields["word_ids"] = np.concatenate([self._word_ids[row] for row in rows])  # [K, t]
        return {key: torch.from_numpy(value) for key, value in fields.items()}


def explain(
    model: Fcm, vectors: Tensor, sentences: Sentences, rows: Sequence[int], shares: bool = True
) -> Iterator[tuple[Sequence[int], Any]]:
    """The rows of each batch, with their scores and shares, or with their scores alone."""
    model.eval()
    for start in range(0, len(rows), _EVALUATION_ROWS):
        part = rows[start : start + _EVALUATION_ROWS]
        batch = sentences.batch(part)
        with torch.no_grad():
            value = (model.explain if shares else model)(embedding(batch["word_ids"], vectors), batch)
        yield part, value


class Learner:
    def __init__(
        self, sentences: Sentences, shape: FcmShape, rate: float, vector_rate: float, batch_size: int
    ) -> None:
        """A `vector_rate` of 0 leaves the word vectors frozen: the log-linear model."""
        self._sentences, self._batch_size = sentences, batch_size
        self._labels = torch.tensor([int(graph["label"][0]) for graph in sentences.graphs])
        self.model = Fcm(shape, sparse=True)
        self.vectors = nn.Parameter(sentences.vectors.clone()) if vector_rate else sentences.vectors
        slow = [each for each in (self.vectors, self.model.W) if isinstance(each, nn.Parameter)]
        self._optimizer = AdaGrad(
            [(self.model.T, rate, _FIRST_SQUARES), *((each, vector_rate, 0.0) for each in slow)]
        )

    def epoch(self, rows: np.ndarray) -> float:
        """One pass in an order from torch's generator. Returns the mean loss."""
        self.model.train()
        total = 0.0
        for part in torch.from_numpy(rows)[torch.randperm(len(rows))].split(self._batch_size):
            batch = self._sentences.batch(part.tolist())
            scores = self.model(embedding(batch["word_ids"], self.vectors, sparse=True), batch)
            loss = cross_entropy(scores, self._labels[part], reduction="sum")
            loss.backward()
            self._optimizer.step()
            total += loss.item()
        return total / len(rows)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """[rows, labels]"""
        batches = explain(self.model, self.vectors, self._sentences, rows.tolist(), shares=False)
        return torch.cat([scores for _, scores in batches]).numpy()
