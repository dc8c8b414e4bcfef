# A builder and a reviewer that work with nobody watching. They can as well be on two machines.
# Start them with: a2a-mesh tell builder "add a --verbose flag, and ask reviewer to check the diff"
# `a2a-mesh heartbeat` shows what they did. docs/heartbeat.md has the rest.

heartbeat:
  enabled: true
  max_turns: 20 # a day for each agent, with what it delegates
  max_tokens: 1000000

agents:
  builder:
    preset: claude
    description: Builds what it is told to
    # What would need approval is denied, so list what it may run.
    allow: ["npm test*"]
    heartbeat:
      workspace: ~/code/shop # it edits a copy, and the edits wait for `a2a-mesh apply`
      prompt: Run the tests. If any fail, fix them, and tell reviewer the diff.
      at: "07:30" # or every: 4h. Without a prompt, only news wakes it.

  # Not `permissions: plan`, in which an agent cannot send messages.
  reviewer:
    preset: codex
    description: Reviews the diffs that it is sent, and tells the sender what is wrong
    heartbeat: true
