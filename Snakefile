# Does structure make a pretrained encoder better? See README.md.

import re

from snakemake.utils import min_version

from pipeline.plan.rules import Rules

min_version("9.27")

plan = Rules(config, workflow.is_main_process)

# `--cores 8` on 2 CPUs would start 8 threads. A cluster run has `--jobs`, and is left alone.
if workflow.resource_settings.nodes is None and (workflow.resource_settings.cores or 0) > plan.cpus:
    workflow.register_resource("_cores", plan.cpus)


wildcard_constraints:
    artifact=r"[^/]+",


rule all:
    input:
        plan.tables,


rule fetch:
    input:
        plan.fetched,


include: "workflow/rules/fetch.smk"
include: "workflow/rules/prepare.smk"
include: "workflow/rules/molecules.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/relations.smk"
include: "workflow/rules/tables.smk"
include: "workflow/rules/benchmarks.smk"
