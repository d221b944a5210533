# The only rules that use the network. They run on the host that runs Snakemake.


rule download_data:
    output:
        f"{plan.plan.folder.path}/{{file}}",
    log:
        "results/logs/downloads/{file}.log",
    wildcard_constraints:
        file="|".join(map(re.escape, plan.missing_downloads())) or "$^",
    localrule: True
    conda:
        plan.conda_env
    threads: 1
    resources:
        **plan.small_job,
    params:
        source=plan.download_of,
        data_dir=plan.data_dir,
    message:
        "Downloading {output}"
    script:
        "../scripts/download.py"


parsers = plan.stage("parsers", "provide_parser")


rule provide_parser:
    input:
        parsers.input,
    output:
        parsers.output,
    log:
        parsers.log,
    localrule: True
    conda:
        plan.conda_env
    threads: parsers.threads
    resources:
        **parsers.resources,
    params:
        job=parsers.job,
    message:
        "Providing the spaCy pipeline {wildcards.artifact}"
    script:
        "../scripts/build.py"


encoders = plan.stage("encoders", "provide_encoder")


rule provide_encoder:
    input:
        encoders.input,
    output:
        encoders.output,
    log:
        encoders.log,
    localrule: True
    conda:
        plan.conda_env
    threads: encoders.threads
    resources:
        **encoders.resources,
    params:
        job=encoders.job,
    message:
        "Providing the encoder {wildcards.artifact}"
    script:
        "../scripts/build.py"


vectors = plan.stage("vectors", "provide_vectors")


rule provide_vectors:
    input:
        vectors.input,
    output:
        vectors.output,
    log:
        vectors.log,
    localrule: True
    conda:
        plan.conda_env
    threads: vectors.threads
    resources:
        **vectors.resources,
    params:
        job=vectors.job,
    message:
        "Providing the word vectors {wildcards.artifact}"
    script:
        "../scripts/build.py"


wordnet = plan.stage("wordnet", "provide_wordnet")


rule provide_wordnet:
    input:
        wordnet.input,
    output:
        wordnet.output,
    log:
        wordnet.log,
    localrule: True
    conda:
        plan.conda_env
    threads: wordnet.threads
    resources:
        **wordnet.resources,
    params:
        job=wordnet.job,
    message:
        "Providing WordNet"
    script:
        "../scripts/build.py"
