from pipeline.jobs.build import build
from pipeline.jobs.job import Job
from pipeline.jobs.process import main, skip_optional_imports

if __name__ == "__main__":  # A loader's spawned worker imports this file again.
    skip_optional_imports()
    job = Job(**snakemake.params.job)
    main(lambda: build(job), job.folder, snakemake.log[0], snakemake.threads)
