# Benchmarks. Each takes every core, so that no other job disturbs it.


rule benchmark_speed:
    input:
        unpack(plan.benchmark_inputs("qnli", "lm1b")),
    output:
        csv_file="results/benchmarks/speed.csv",
        details_file="results/benchmarks/speed.json",
    log:
        "results/logs/benchmarks/speed.log",
    localrule: True
    conda:
        plan.conda_env
    threads: plan.cpus
    resources:
        **plan.small_job,
    params:
        data_dir=plan.data_dir,
        device=plan.settings.device,
    script:
        "../scripts/benchmark.py"


rule benchmark_scaling:
    input:
        unpack(plan.benchmark_inputs("lm1b")),
    output:
        csv_file="results/benchmarks/scaling.csv",
    log:
        "results/logs/benchmarks/scaling.log",
    localrule: True
    conda:
        plan.conda_env
    threads: plan.cpus
    resources:
        **plan.small_job,
    params:
        data_dir=plan.data_dir,
    script:
        "../scripts/benchmark.py"
