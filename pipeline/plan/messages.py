"""How planning speaks to the user from inside Snakemake."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.errors import PipelineError, known_cause

terminal = logging.getLogger("snakemake.logging")


@contextmanager
def stop_on_error() -> Iterator[None]:
    """Snakemake would bury the message in a traceback. No job has started, so nothing needs cleaning up."""
    try:
        yield
    except (PipelineError, OSError) as error:
        print(f"error: {known_cause(error) or error}", file=sys.stderr, flush=True)
        os._exit(1)
