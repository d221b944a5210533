import importlib
import sys

from pipeline.jobs.process import main
from pipeline.locations import PROJECT


def work() -> None:
    sys.path.insert(0, str(PROJECT))  # The benchmarks and their baselines are no part of the package.
    module = importlib.import_module(f"benchmarks.{snakemake.rule.removeprefix('benchmark_')}")
    models = {"encoder": snakemake.input.encoder, "parser": snakemake.input.parser}
    module.measure(**dict(snakemake.output.items()), **dict(snakemake.params.items()), **models)


main(work, snakemake.rule, snakemake.log[0], snakemake.threads)
