"""Another name for `pipeline.lexicon.templates`."""

from pipeline.lexicon.templates import *  # noqa: F403
