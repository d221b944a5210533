"""Sentences as factors with their features, and batches of them laid out for the model."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.encode.inputs import starts_of
from pipeline.errors import PipelineError
from pipeline.lexicon.supersenses import Supersenses
from pipeline.lexicon.templates import FACTOR_WORDS, TEMPLATES, Sentence, word_features
from pipeline.read.lines import Row

# This many sentences that share a feature share one copy of its weights in a batch.
TILE = 8
NO_WORD = -1


class Factors(NamedTuple):
    """One sentence's K factors of t words, and the I ones of their feature vectors.

    A word without features adds nothing to a score, so it has no factor.
    """

    size: int  # words in the sentence
    position: np.ndarray  # [K] each factor's own word
    words: np.ndarray  # [K, t] positions, or NO_WORD
    factor: np.ndarray  # [I]
    feature: np.ndarray  # [I]


class Featuriser:
    def __init__(self, description: dict[str, Any], wordnet: Path | None) -> None:
        """`description` has `features` (the set), `templates`, `factor_words` and perhaps `feature_names`."""
        self._set, self._templates = description["features"], description["templates"]
        self._factor_words = description["factor_words"]
        self._supersenses = Supersenses(wordnet) if wordnet else None
        self._index = {name: index for index, name in enumerate(description.get("feature_names", ()))}
        if missing := set(self._templates) - {template.name for template in TEMPLATES}:
            raise PipelineError(
                f"this model uses the template {min(missing)!r}. Add it to pipeline/lexicon/templates.py."
            )

    @property
    def names(self) -> list[str]:
        return list(self._index)

    def description(self) -> dict[str, Any]:
        return {
            "features": self._set,
            "templates": self._templates,
            "factor_words": self._factor_words,
            "feature_names": self.names,
        }

    def learn(self, graphs: Iterable[Row]) -> None:
        """Number the features of the training rows. Any other feature is ignored later."""
        found = (word_features(self._sentence(graph), self._templates) for graph in graphs)
        names = sorted({name for features in found for _, name in features})
        self._index = {name: index for index, name in enumerate(names)}

    def factors(self, graph: Row) -> Factors:
        sentence = self._sentence(graph)
        ones = [
            (position, self._index[name])
            for position, name in word_features(sentence, self._templates)
            if name in self._index
        ]
        positions, features = np.array(ones, dtype=np.int64).reshape(-1, 2).T
        own, factor = np.unique(positions, return_inverse=True)
        words = np.array(
            [[FACTOR_WORDS[role](sentence, at) for role in self._factor_words] for at in own.tolist()],
            dtype=np.int64,
        ).reshape(len(own), len(self._factor_words))
        words[(words < 0) | (words >= len(sentence.words))] = NO_WORD
        return Factors(len(sentence.words), own, words, factor, features)

    def _sentence(self, graph: Row) -> Sentence:
        heads, types = graph["mention_head"], []
        if self._supersenses:
            types = [self._supersenses.of(graph["nodes"][head]) for head in heads]
        elif self._set == "dep+ner":
            if not graph["mention_type"]:
                raise PipelineError(
                    "dep+ner needs a spaCy pipeline that has `ner`. Set text.parser to one, or leave these "
                    "rows out of relations.variants."
                )
            # Nearly all heads have no type. As a type of its own, that would only repeat the plain features.
            types = ["" if kind == "none" else kind for kind in graph["mention_type"]]
        return Sentence(graph["nodes"], graph["arc_head"], heads[0], heads[1], types)


def factor_fields(sentences: Sequence[Factors]) -> dict[str, np.ndarray]:
    """A batch of G sentences with N words in all.

    A bag is the sum of one sentence's factors that have one feature. Bags are sorted by feature and
    packed into M tiles of TILE slots, so that each tile meets one feature's weights in a matrix product.
    """
    counts = np.array([(each.size, len(each.position), len(each.factor)) for each in sentences])
    sizes, factors, ones = counts.T
    words = np.concatenate([each.words for each in sentences])
    owner = np.repeat(np.arange(len(sentences)), ones)
    feature = np.concatenate([each.feature for each in sentences])

    bags, bag = np.unique(feature * len(sentences) + owner, return_inverse=True)
    features, members = np.unique(bags // len(sentences), return_counts=True)
    tiles = -(-members // TILE)
    slot = np.arange(len(bags)) + np.repeat(TILE * starts_of(tiles) - starts_of(members), members)
    slot_owner = np.zeros(TILE * tiles.sum(), dtype=np.int64)  # An empty slot adds zero to the first.
    slot_owner[slot] = bags % len(sentences)
    first_word = np.repeat(starts_of(sizes), factors)[:, None]
    return {
        "sizes": sizes,  # [G]
        "factor_words": np.where(words == NO_WORD, 0, words + first_word),  # [K, t] among the N
        "factor_has_word": words != NO_WORD,  # [K, t]
        "one_factor": np.concatenate([each.factor for each in sentences]) + starts_of(factors)[owner],  # [I]
        "one_slot": slot[bag],  # [I]
        "tile_feature": np.repeat(features, tiles),  # [M]
        "slot_owner": slot_owner,  # [M * TILE] sentences
    }
