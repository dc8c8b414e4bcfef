/** Keys of acp-bridge's config that mean nothing here. Its users' files load, with one notice. `*` is any agent. */
export const IGNORED_KEYS: readonly string[] = [
  'harness',
  'litellm',
  'prompt_log',
  'server.session_ttl_hours',
  'server.ui',
  'server.upload_dir',
  'server.conversation_workdir',
  'agents.*.metadata',
  'agents.*.profile',
  'mesh.mode',
  'mesh.private_url',
  'mesh.public_url',
  'mesh.self_url',
  'mesh.announce_interval',
  'mesh.max_hops',
  'mesh.pricing',
];
