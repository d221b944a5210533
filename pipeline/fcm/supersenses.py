"""Another name for `pipeline.lexicon.supersenses`."""

from pipeline.lexicon.supersenses import *  # noqa: F403
