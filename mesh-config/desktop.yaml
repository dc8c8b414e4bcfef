# A machine that runs agents for the rest of the mesh. Copy what you need to ~/.a2a-mesh/config.yaml.
# Every key is optional; docs/config.md lists them all.

mesh:
  node_id: desktop # claude@desktop
  labels: [gpu] # claude@gpu

# Listing agents turns off their detection on PATH.
agents:
  claude: # a preset's name needs nothing more
  quick: { preset: claude, model: haiku }

  # The prompt is a shell command. One at a time makes a queue for the GPU.
  shell: { max_tasks: 1, permissions: auto }

  # Any ACP agent.
  reviewer:
    command: my-agent
    acp_args: [--acp]
    env: { MY_KEY: "${MY_KEY}" }
    description: Reviews diffs
    permissions: plan
    deny: ["git push*"]

  # Any program: the prompt is its last argument.
  lint: { mode: command, command: ruff, args: [check] }
