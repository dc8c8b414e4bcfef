# a2a-mesh pipeline run test-everywhere.yaml --var command="make test"
# Runs on every machine that is up and lists the `shell` agent. It fails if any of them fails, once all have ended.
name: tests on every machine
variables:
  command: npm test

sequence:
  - id: tests
    agent: shell@*
    prompt: "{{command}}"
