// What an agent asks to do, and the effects into which the permission engine breaks that.

export type Access = 'read' | 'edit' | 'delete';

/** An action with a `doubt` is asked about in every mode, and that is the reason given. */
export type Action = { doubt?: string | undefined } & (
  | { kind: Access; paths: string[] /** Those of an edit's paths that it deletes. */; removed?: string[] }
  | { kind: 'execute'; command: string; cwd?: string | undefined }
  | { kind: 'fetch'; url?: string | undefined }
  /** An `inert` tool touches nothing outside the agent, as a to-do list, or is judged where it acts, as a mesh tool. */
  | { kind: 'other'; name: string; input?: string | undefined; inert?: boolean }
);

/** The longest command that is parsed. Linux passes no longer argument to `sh -c`. */
export const MAX_COMMAND = 128 * 1024;

/** Stands, in a word or a path, for text that is known only when the command runs. */
export const UNKNOWN = '\0';
/** Stands for a wildcard that the shell will expand, so that a quoted `*` stays an ordinary character. */
export const WILDCARD = '\x01';

/** One simple command of a command line. */
export interface Run {
  kind: 'run';
  text: string;
  /** Plainer spellings, such as `git push` for `/usr/bin/git -C app push`. Only `ask` and `deny` rules see them. */
  aliases: string[];
  /** A `neutral` command is judged by another: the one that it wraps, or the package runner that starts it. */
  nature: 'neutral' | 'read-only' | 'other';
}

export interface FileUse {
  /**
   * A `search` reads all that is below the path. A `mention` is an argument that may or may not be a file.
   * A `workdir` is where a program runs, and so where it may write.
   */
  kind: Access | 'search' | 'mention' | 'workdir';
  /** Absolute, or starting with UNKNOWN. Links and `..` are not yet resolved. */
  path: string;
  /** The path is relative, and the shell may be in another directory, as after a `cd` that may have failed. */
  perhaps?: boolean;
  /** The command that does it. A redirection has none. */
  by?: Run;
}

export type Effect =
  | Run
  | FileUse
  | { kind: 'risk'; reason: string }
  | { kind: 'fetch'; url: string }
  | { kind: 'tool'; name: string; inert: boolean };
