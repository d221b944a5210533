"""Another name for `pipeline.lexicon.vectors`."""

from pipeline.lexicon.vectors import *  # noqa: F403
