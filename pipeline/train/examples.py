"""Another name for `pipeline.batch.examples`."""

from pipeline.batch.examples import *  # noqa: F403
