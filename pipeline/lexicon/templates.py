"""The feature templates of the FCM paper's Table 2. To add one, add a row to TEMPLATES."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

FEATURE_SETS = ("none", "dep", "dep+wordnet", "dep+ner")


@dataclass(frozen=True)
class Sentence:
    words: Sequence[str]
    # Each word's head. A root is its own head.
    heads: Sequence[int]
    # The head words of the two entities.
    h1: int
    h2: int
    # Their entity types, or nothing if the feature set has none.
    types: Sequence[str] = ()

    def path(self) -> set[int]:
        """The words on the dependency path between h1 and h2. Two trees are joined at their roots."""
        one, other = self._up_from(self.h1), self._up_from(self.h2)
        meeting = [word for word in one if word in other][:1]
        return ({*one} ^ {*other} | {*meeting}) - {self.h1, self.h2}

    def _up_from(self, word: int) -> list[int]:
        chain = [word]
        while self.heads[chain[-1]] not in chain:
            chain.append(self.heads[chain[-1]])
        return chain


class Template(NamedTuple):
    name: str
    # The positions of the words that have the feature. Those outside the sentence are ignored.
    positions: Callable[[Sentence], Iterable[int]]
    # Whether it is also crossed with each entity's type: × {φ, t_h1, t_h2}.
    typed: bool = False
    # Whether it reads the parse, and so is left out of the feature set `none`.
    syntactic: bool = False


TEMPLATES = (
    Template("head1", lambda s: [s.h1], typed=True),
    Template("head2", lambda s: [s.h2], typed=True),
    Template("before1", lambda s: [s.h1 - 1]),
    Template("after1", lambda s: [s.h1 + 1]),
    Template("before2", lambda s: [s.h2 - 1]),
    Template("after2", lambda s: [s.h2 + 1]),
    Template("between", lambda s: range(min(s.h1, s.h2) + 1, max(s.h1, s.h2)), typed=True),
    Template("path", lambda s: s.path(), typed=True, syntactic=True),
)

# The words that a factor can hold, from the position of its own word.
FACTOR_WORDS: dict[str, Callable[[Sentence, int], int]] = {
    "word": lambda s, i: i,
    "previous": lambda s, i: i - 1,
    "next": lambda s, i: i + 1,
    "head": lambda s, i: s.heads[i],
}


def template_names(feature_set: str) -> list[str]:
    """They enter the hash of a run, so a new template gives new runs."""
    return [template.name for template in TEMPLATES if feature_set != "none" or not template.syntactic]


def word_features(sentence: Sentence, names: Sequence[str]) -> list[tuple[int, str]]:
    """The ones of g: pairs of a word's position and a feature, in order."""
    found = []
    for template in (each for each in TEMPLATES if each.name in names):
        types = enumerate(sentence.types if template.typed else (), start=1)
        features = [
            template.name,
            *(f"{template.name}&type{entity}={kind}" for entity, kind in types if kind),
        ]
        positions = {at for at in template.positions(sentence) if 0 <= at < len(sentence.words)}
        found += [(position, feature) for position in positions for feature in features]
    return sorted(found)
