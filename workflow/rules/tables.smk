# The tables and the report: the only results that other settings overwrite.


rule write_table:
    input:
        plan.table_inputs,
    output:
        csv="results/tables/{table}.csv",
        markdown="results/tables/{table}.md",
        latex="results/tables/{table}.tex",
    log:
        "results/logs/tables/{table}.log",
    wildcard_constraints:
        table="|".join(plan.table_names),
    localrule: True
    conda:
        plan.conda_env
    threads: 1
    resources:
        **plan.small_job,
    params:
        table=plan.table,
    message:
        "Writing {output.csv}"
    script:
        "../scripts/table.py"


rule write_report:
    input:
        plan.report_inputs,
    output:
        "results/report.html",
    log:
        "results/logs/report.log",
    localrule: True
    conda:
        plan.conda_env
    threads: 1
    resources:
        **plan.small_job,
    message:
        "Writing {output}"
    script:
        "../scripts/report.py"
