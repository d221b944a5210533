# Mol-BERT, which has no public weights, and the baselines of the molecule tables.


vocabularies = plan.stage("vocabularies", "build_vocabulary")


rule build_vocabulary:
    input:
        vocabularies.input,
    output:
        vocabularies.output,
    log:
        vocabularies.log,
    group:
        vocabularies.group
    conda:
        plan.conda_env
    threads: vocabularies.threads
    resources:
        **vocabularies.resources,
    params:
        job=vocabularies.job,
    message:
        "Counting the vocabulary {wildcards.artifact}"
    script:
        "../scripts/build.py"


molbert = plan.stage("molbert", "pretrain_molbert")


rule pretrain_molbert:
    input:
        molbert.input,
    output:
        molbert.output,
    log:
        molbert.log,
    conda:
        plan.conda_env
    threads: molbert.threads
    resources:
        **molbert.resources,
    params:
        job=molbert.job,
    message:
        "Pretraining {wildcards.artifact}"
    script:
        "../scripts/build.py"


baselines = plan.stage("baselines", "fit_baseline")


rule fit_baseline:
    input:
        baselines.input,
    output:
        baselines.output,
    log:
        baselines.log,
    group:
        baselines.group
    conda:
        plan.conda_env
    threads: baselines.threads
    resources:
        **baselines.resources,
    params:
        job=baselines.job,
    message:
        "Fitting {wildcards.artifact}"
    script:
        "../scripts/build.py"
