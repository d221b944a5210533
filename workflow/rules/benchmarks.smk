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
    threads: plan.cpus
    resources:
        **plan.small_job,
    params:
        data_dir=str(plan.plan.folder.path),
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
    threads: plan.cpus
    resources:
        **plan.small_job,
    params:
        data_dir=str(plan.plan.folder.path),
    script:
        "../scripts/benchmark.py"
