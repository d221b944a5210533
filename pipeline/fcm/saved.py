"""A saved FCM run on static word vectors, at work on new sentences."""

from pathlib import Path

import torch

from pipeline.fcm.factors import Featuriser
from pipeline.fcm.learner import Sentences, explain
from pipeline.fcm.model import Fcm, FcmShape
from pipeline.fcm.outputs import Explained, explained_rows
from pipeline.jobs.manifest import read_json
from pipeline.lexicon.vectors import WordVectors
from pipeline.locations import DESCRIPTION
from pipeline.model.weights import load_weights
from pipeline.read.lines import Row


class StaticModel:
    """A saved run. A word that training never saw keeps the vector that the source gives it."""

    def __init__(self, folder: Path, featuriser: Featuriser, vectors: WordVectors) -> None:
        description = read_json(folder / DESCRIPTION)
        self._featuriser, self._vectors = featuriser, vectors
        self._model = Fcm(FcmShape(**description["fcm"]))
        self._model.load_state_dict(load_weights(folder, "head"))
        tuned = load_weights(folder, "words").get("vectors", ())
        self._tuned = dict(zip(description["tuned_words"], tuned, strict=True))

    def explain(self, graphs: list[Row]) -> list[Explained]:
        sentences = Sentences(graphs, self._featuriser, self._vectors)
        given = zip(sentences.vocabulary, sentences.vectors, strict=True)
        vectors = torch.stack([self._tuned.get(word, vector) for word, vector in given])
        return explained_rows(
            graphs, sentences.factors, explain(self._model, vectors, sentences, range(len(graphs)))
        )
