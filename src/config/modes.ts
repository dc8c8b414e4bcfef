/** From the strictest to the freest. */
export const PERMISSION_MODES = ['plan', 'ask', 'accept-edits', 'auto'] as const;
export type PermissionMode = (typeof PERMISSION_MODES)[number];

export const TRUST_LEVELS = ['sandboxed', 'workspace', 'unrestricted'] as const;
export type TrustLevel = (typeof TRUST_LEVELS)[number];
