/** The MCP server that the node gives each agent, and its tools. */
export const MESH_SERVER = 'mesh';
export const MESH_TOOLS = ['list_agents', 'delegate', 'wait', 'cancel', 'tell'] as const;
