"""Another name for `pipeline.batch.batches`."""

from pipeline.batch.batches import *  # noqa: F403
