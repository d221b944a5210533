"""A noun's WordNet supersense: the lexicographer file of its most frequent sense."""

from pathlib import Path

from pipeline.jobs.manifest import read_json

SUPERSENSES = "supersenses.json"
# English plural endings, and what the singular has in their place.
_PLURALS = {"s": "", "ses": "s", "xes": "x", "zes": "z", "ches": "ch", "shes": "sh", "men": "man", "ies": "y"}


class Supersenses:
    def __init__(self, folder: Path) -> None:
        stored = read_json(folder / SUPERSENSES)
        self._nouns: dict[str, str] = stored["nouns"]
        self._irregular: dict[str, str] = stored["irregular"]

    def of(self, word: str) -> str:
        """The singular is tried first, since WordNet lists plurals with senses of their own (`works`)."""
        word = word.lower()
        regular = [word.removesuffix(end) + stem for end, stem in _PLURALS.items() if word.endswith(end)]
        if word.endswith(("ss", "us", "is")) or len(word) < 4:
            regular = []
        forms = [self._irregular.get(word, ""), *regular, word]
        return next((self._nouns[form] for form in forms if form in self._nouns), "none")
