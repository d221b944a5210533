# The tables: the only results that other settings overwrite.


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
    threads: 1
    resources:
        **plan.small_job,
    params:
        table=plan.table,
    message:
        "Writing {output.csv}"
    script:
        "../scripts/table.py"
