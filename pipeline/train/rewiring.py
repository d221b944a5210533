"""Another name for `pipeline.batch.rewiring`."""

from pipeline.batch.rewiring import *  # noqa: F403
