# a2a-mesh pipeline run race.yaml --var task="make the flaky test pass" --var check="npm test"
# Each agent works on a copy of its own. The first whose work passes the check wins, and only its edits come home.
name: race
variables:
  task:
  check:
  first: claude
  second: codex
  checker: shell

race:
  - sequence:
      - { id: work_of_first, agent: "{{first}}", prompt: "{{task}}" }
      - { id: check_of_first, agent: "{{checker}}", prompt: "{{check}}" }
  - sequence:
      - { id: work_of_second, agent: "{{second}}", prompt: "{{task}}" }
      - { id: check_of_second, agent: "{{checker}}", prompt: "{{check}}" }
