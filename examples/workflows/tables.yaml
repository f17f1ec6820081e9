# Runs the bundled csv-report skill on each table that it is given. It needs no model.
# Every file is in the result, with its summary or with why it has none.
#
#   skillyard workflow run examples/workflows/tables.yaml --allow-shell --allow-code -f examples/sales.csv
v: 2
name: tables
schemas:
  Entries:
    type: array
    items:
      type: object
      required: [file]
      oneOf: [required: [summary], required: [error]]
output: {schemaId: Entries, path: entries}
root:
  node: chain
  steps:
    - node: call
      label: find
      via: shell
      # A name may hold a line break, so each ends in a NUL.
      command: |
        files() { find . -type f ! -path '*/.*/*' "$@"; }
        [ -n "$(files)" ] || { echo "No table was given. Add one with -f FILE." >&2; exit 1; }
        files -print0
      as: found
      deadline_s: 10
    - node: code
      label: sort
      language: python
      code: |
        def sort(state):
            files = sorted(path[2:] for path in state["found"]["stdout"].split("\0")[:-1])
            tables = [file for file in files if file.lower().endswith((".csv", ".tsv"))]
            return {"files": files, "tables": tables}
      as: given
    - node: map
      label: each
      itemsPath: given.tables
      as: summaries
      resultPath: printed.stdout
      onItemFailure: collect # one bad table costs no other
      failedAs: failed
      body:
        node: call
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
      label: list
      language: python
      code: |
        def entries(state):
            given = state["given"]
            found = {file: {"error": "It is not a .csv or .tsv file."} for file in given["files"]}
            found |= {file: {"summary": text} for file, text in zip(given["tables"], state["summaries"])}
            found |= {each["item"]: {"error": each["error"]["message"]} for each in state["failed"]}
            return [{"file": file, **entry} for file, entry in found.items()]
      as: entries
