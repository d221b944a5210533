"""The FCM job: one row of the relation table, with one seed."""

from pathlib import Path
from typing import Any

from pipeline.jobs.job import Job
from pipeline.jobs.process import pause_collector


def fit_fcm(job: Job, out: Path) -> dict[str, Any]:
    """Static vectors need neither transformers nor PyTorch Geometric, so each kind imports its own."""
    with pause_collector():
        if "vectors" in job.upstream:
            from pipeline.fcm.static import fit_static as fit
        else:
            from pipeline.fcm.contextual import fit_contextual as fit
    return fit(job, out)
