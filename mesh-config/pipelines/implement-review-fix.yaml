# a2a-mesh pipeline run implement-review-fix.yaml --var task="add a --verbose flag"
name: implement, review and fix
variables:
  task: # no value, so it must be given
  builder: claude
  reviewer: codex

sequence:
  - id: implement
    agent: "{{builder}}"
    prompt: "{{task}}"

  - id: review
    agent: "{{reviewer}}"
    permissions: plan # reads, and changes nothing
    prompt: |
      Review the uncommitted changes in this tree. They are meant to do this:

      {{task}}

      List only real faults, the gravest first. If there are none, say so.

  - id: fix
    agent: "{{builder}}"
    continue: implement # the same conversation, so it knows why it did what it did
    prompt: |
      A reviewer says the following. Fix what is right, and say why you leave the rest.

      {{review}}
