# Pretraining, and one fine-tune for each task, cell and seed.

pretrained = plan.stage("pretrained", "pretrain_sae")


rule pretrain_sae:
    input:
        pretrained.input,
    output:
        pretrained.output,
    log:
        pretrained.log,
    conda:
        plan.conda_env
    threads: pretrained.threads
    resources:
        **pretrained.resources,
    params:
        job=pretrained.job,
    message:
        "Pretraining {wildcards.artifact}"
    script:
        "../scripts/build.py"


runs = plan.stage("runs", "finetune_cell")


rule finetune_cell:
    input:
        runs.input,
    output:
        runs.output,
    log:
        runs.log,
    conda:
        plan.conda_env
    threads: runs.threads
    resources:
        **runs.resources,
    params:
        job=runs.job,
    message:
        "Fine-tuning {wildcards.artifact}"
    script:
        "../scripts/build.py"
