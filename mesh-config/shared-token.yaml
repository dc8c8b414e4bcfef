# Machines that are set up by a script can share a token instead of using invites.
# Make one with `openssl rand -hex 32`. Whoever holds it can join the mesh and use every agent.

mesh:
  token: "${MESH_TOKEN}"
  # Nodes on one LAN find each other by mDNS. Elsewhere, one reachable seed is enough for all to meet.
  seeds: ["vm.example:18010"]
  # On a VM behind a public address, say what that address is:
  # advertise: ["vm.example:18010"]
# An empty section offers no agents: this machine only sends tasks.
agents:
