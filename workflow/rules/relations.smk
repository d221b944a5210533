# FCM: cross-validation for each row on static vectors, and one run for each row and seed.

tunings = plan.stage("tunings", "tune_fcm")


rule tune_fcm:
    input:
        tunings.input,
    output:
        tunings.output,
    log:
        tunings.log,
    conda:
        plan.conda_env
    threads: tunings.threads
    resources:
        **tunings.resources,
    params:
        job=tunings.job,
    message:
        "Cross-validating {wildcards.artifact}"
    script:
        "../scripts/build.py"


fcm = plan.stage("fcm", "train_fcm")


rule train_fcm:
    input:
        fcm.input,
    output:
        fcm.output,
    log:
        fcm.log,
    conda:
        plan.conda_env
    threads: fcm.threads
    resources:
        **fcm.resources,
    params:
        job=fcm.job,
    message:
        "Training FCM {wildcards.artifact}"
    script:
        "../scripts/build.py"
