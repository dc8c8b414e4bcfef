import { words } from './behaviour.ts';

/** A program's arguments, read as getopt would: `-rf` is two flags, and a long one may be cut short. */
export class Options {
  readonly operands: string[] = [];
  readonly given: { flag: string; value?: string | undefined }[] = [];

  /** `valued` lists the flags that take a value. With `inOrder`, flags end at the first operand. */
  constructor(args: string[], valued = '', inOrder = false) {
    const takesValue = words(valued);
    let ended = false;
    for (let index = 0; index < args.length; index++) {
      const arg = args[index] ?? '';
      if (ended || arg === '-' || !arg.startsWith('-')) {
        this.operands.push(arg);
        ended ||= inOrder;
      } else if (arg === '--') ended = true;
      else if (arg.startsWith('--')) {
        const cut = arg.indexOf('=');
        if (cut > 0) this.given.push({ flag: arg.slice(0, cut), value: arg.slice(cut + 1) });
        else
          this.given.push({
            flag: arg,
            value: takesValue.some((flag) => flag.startsWith(arg)) ? args[++index] : undefined,
          });
      } else {
        for (let at = 1; at < arg.length; at++) {
          const flag = `-${arg[at]}`;
          const value = takesValue.includes(flag) ? arg.slice(at + 1) || args[++index] : undefined;
          this.given.push({ flag, value });
          if (takesValue.includes(flag)) break;
        }
      }
    }
  }

  has(flags: string): boolean {
    return this.named(flags).length > 0;
  }

  values(flags: string): string[] {
    return this.named(flags).flatMap(({ value }) => value ?? []);
  }

  private named(flags: string) {
    const names = words(flags);
    return this.given.filter(({ flag }) =>
      names.some((name) => name === flag || (flag.startsWith('--') && name.startsWith(flag))),
    );
  }
}
