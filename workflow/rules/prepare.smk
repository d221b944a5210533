# From raw files to what training reads: rows, graphs, word pieces and cached encoder outputs.

rows = plan.stage("rows", "read_rows")


rule read_rows:
    input:
        rows.input,
    output:
        rows.output,
    log:
        rows.log,
    group:
        rows.group
    conda:
        plan.conda_env
    threads: rows.threads
    resources:
        **rows.resources,
    params:
        job=rows.job,
    message:
        "Reading {wildcards.artifact}"
    script:
        "../scripts/build.py"


shards = plan.stage("shards", "parse_shard")


rule parse_shard:
    input:
        shards.input,
    output:
        shards.output,
    log:
        shards.log,
    group:
        shards.group
    conda:
        plan.conda_env
    threads: shards.threads
    resources:
        **shards.resources,
    params:
        job=shards.job,
    message:
        "Parsing {wildcards.artifact}"
    script:
        "../scripts/build.py"


pieces = plan.stage("pieces", "cut_pieces")


rule cut_pieces:
    input:
        pieces.input,
    output:
        pieces.output,
    log:
        pieces.log,
    group:
        pieces.group
    conda:
        plan.conda_env
    threads: pieces.threads
    resources:
        **pieces.resources,
    params:
        job=pieces.job,
    message:
        "Tokenising {wildcards.artifact}"
    script:
        "../scripts/build.py"


encoded = plan.stage("encoded", "encode_rows")


rule encode_rows:
    input:
        encoded.input,
    output:
        encoded.output,
    log:
        encoded.log,
    conda:
        plan.conda_env
    threads: encoded.threads
    resources:
        **encoded.resources,
    params:
        job=encoded.job,
    message:
        "Encoding {wildcards.artifact}"
    script:
        "../scripts/build.py"
