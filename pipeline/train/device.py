"""Another name for `pipeline.model.device`."""

from pipeline.model.device import *  # noqa: F403
