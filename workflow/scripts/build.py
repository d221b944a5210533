from pipeline.jobs.build import build
from pipeline.jobs.gpus import own_gpus
from pipeline.jobs.job import Job
from pipeline.jobs.locks import RunLock
from pipeline.jobs.process import main, skip_optional_imports
from pipeline.locations import RESULTS


def work() -> None:
    skip_optional_imports()
    job = Job(**snakemake.params.job)
    with own_gpus(**job.options.get("gpus", {})):
        build(job, wanted_since=RunLock(RESULTS).signed_at())


if __name__ == "__main__":  # A loader's spawned worker imports this file again.
    main(work, snakemake.params.job["folder"], snakemake.log[0], snakemake.threads)
