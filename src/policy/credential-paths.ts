/** Where programs keep secrets, relative to the user's home. A sandbox hides them; the permission engine asks. */
export const CREDENTIAL_PATHS: string[] = [
  // Keys and password stores.
  ...['.ssh', '.gnupg', '.pki', '.password-store', '.local/share/keyrings', '.local/share/kwalletd'],
  ...['Library/Keychains', '.config/op', '.config/sops', '.config/Bitwarden', '.vault-token', '.1password'],
  // Clouds and servers.
  ...['.aws', '.azure', '.config/gcloud', '.oci', '.kube', '.docker', '.config/containers/auth.json', '.boto'],
  ...['.s3cfg', '.config/rclone', '.terraform.d/credentials.tfrc.json', '.terraformrc', '.pgpass', '.my.cnf'],
  // Forges and registries.
  ...['.netrc', '.git-credentials', '.config/git/credentials', '.cache/git/credential', '.git-credential-cache'],
  ...['.config/gh', '.config/glab-cli', '.config/hub', '.config/github-copilot', '.npmrc', '.yarnrc.yml'],
  ...['.config/pnpm/rc', '.pypirc', '.config/pypoetry/auth.toml', '.local/share/uv/credentials', '.gem/credentials'],
  ...['.cargo/credentials', '.cargo/credentials.toml', '.m2/settings.xml', '.gradle/gradle.properties'],
  ...['.cache/huggingface/token', '.cache/huggingface/stored_tokens', '.huggingface', '.kaggle'],
  // Agents' logins.
  ...['.claude/.credentials.json', '.claude.json', '.codex/auth.json', '.gemini/oauth_creds.json', '.gemini/.env'],
  ...['.gemini/mcp-oauth-tokens.json', '.qwen/oauth_creds.json', '.qwen/.env', '.local/share/opencode/auth.json'],
  ...['.local/share/opencode/mcp-auth.json', '.local/share/kiro-cli', 'Library/Application Support/kiro-cli'],
  '.config/zero',
  // Browsers' cookies and saved passwords.
  ...['.mozilla', '.config/google-chrome', '.config/chromium', '.config/BraveSoftware', '.config/microsoft-edge'],
  ...['Library/Cookies', 'Library/Application Support/Google/Chrome', 'Library/Application Support/Firefox'],
  // What was typed at a prompt, and the key to the screen.
  ...['.bash_history', '.zsh_history', '.local/share/fish/fish_history', '.Xauthority'],
  '.a2a-mesh',
];

/** The same for the system. A node that runs as root would otherwise pass these on. */
export const SYSTEM_SECRETS: string[] = [
  ...['/etc/shadow', '/etc/shadow-', '/etc/gshadow', '/etc/gshadow-', '/etc/master.passwd', '/etc/ssl/private'],
  ...['rsa', 'ecdsa', 'ed25519'].map((type) => `/etc/ssh/ssh_host_${type}_key`),
];
