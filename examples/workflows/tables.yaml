# Runs the bundled csv-report skill on each table that it is given. It needs no model.
#
#   skillyard workflow run examples/workflows/tables.yaml --allow-shell --allow-code -f examples/sales.csv
v: 2
name: tables
schemas:
  Summaries:
    type: array
    items: {type: object, required: [file, summary]}
output: {schemaId: Summaries, path: summaries}
root:
  node: chain
  steps:
    - node: call
      label: find
      via: shell
      command: find . -maxdepth 1 -name '*.csv' -printf '%f\n' | sort
      as: found
      deadline_s: 10
    - node: code
      label: split
      language: python
      code: "lambda state: state['found']['stdout'].splitlines()"
      as: files
    - node: map
      label: each
      itemsPath: files
      as: summaries
      resultPath: entry
      onItemFailure: collect # one bad table costs no other
      failedAs: failed
      body:
        node: chain
        steps:
          - node: call
            label: report
            via: shell
            skill: csv-report
            # A value reaches a command through its environment, so a file's name is never code.
            env: {FILE: "{item}"}
            command: |
              mkdir -p "reports/$FILE" && cd "reports/$FILE" &&
              python "$SKILL_DIR/scripts/report.py" "$WORKSPACE/$FILE"
            produces: ["reports/{item}/report.md"]
            as: printed
            deadline_s: 120
          - node: code
            label: entry
            language: python
            code: "lambda state: {'file': state['item'], 'summary': state['printed']['stdout']}"
            as: entry
    - node: code
      label: drop-failed
      language: python
      code: "lambda state: [entry for entry in state['summaries'] if entry]"
      as: summaries
