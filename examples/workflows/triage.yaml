# Rates a support ticket, stops for a person if it is urgent, and drafts a reply.
#
#   skillyard workflow run examples/workflows/triage.yaml --input examples/workflows/ticket.json
v: 2
name: triage
schemas:
  Ticket:
    type: object
    required: [note]
    properties:
      note: {type: string}
  Rating:
    type: object
    properties:
      urgent:
        type: boolean
        description: Is something down or broken, so that the customer cannot work?
      team:
        type: string
        enum: [billing, technical]
        description: Which team should handle this?
  Reply:
    type: object
    required: [reply]
    properties:
      reply: {type: string}
input: {schemaId: Ticket}
output: {schemaId: Reply, path: draft}
root:
  node: chain
  steps:
    - node: judge
      label: rate
      state: {ticket: "{note}"}
      requires: [note]
      out: Rating
      as: rating
    - node: escalate
      label: gate
      when: {predicate: field_true, path: rating.urgent}
      kind: human
      stage: triage
      summary: "Urgent, for the {rating.team} team: {note}"
    - node: agent
      label: write
      instructions: Write a two-sentence reply to the customer's ticket. Say which team will help.
      state: {ticket: "{note}", team: "{rating.team}"}
      tools: []
      out: Reply
      as: draft
