# Drafts a release note by a rubric, and has a judge send it back until it keeps to that.
#
#   cd examples/workflows
#   skillyard workflow run release-note.yaml --input changes.yaml --rubric style.md -m anthropic:MODEL
v: 2
name: release-note
schemas:
  Changes:
    type: object
    required: [changes]
    properties:
      changes: {type: array, items: {type: string}}
  Note:
    type: object
    required: [text]
    properties:
      text: {type: string}
  Checks:
    type: object
    properties:
      complete:
        type: boolean
        description: Does the submission mention every one of the changes, and nothing else?
      plain:
        type: boolean
        description: Is the submission free of praise, such as "exciting" or "powerful"?
input: {schemaId: Changes}
output: {schemaId: Note, path: note}
root:
  node: agent
  label: note
  instructions: Write a release note for these changes.
  sopSection: [Voice, Shape]
  requires: [changes]
  tools: []
  out: Note
  verify:
    out: Checks
    state: {changes: "{changes}"}
    maxDrives: 3
