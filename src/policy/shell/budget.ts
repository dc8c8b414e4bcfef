/** Bounds the time and the stack that one command line can take. Past either it throws a RangeError. */
export class Budget {
  // Room for the longest command that is read at all, several times over, and well under a second of work.
  private characters = 2_000_000;
  private depth = 0;

  spend(characters: number): void {
    this.characters -= characters;
    if (this.characters < 0) throw new RangeError('too much work');
  }

  nested<T>(work: () => T): T {
    this.spend(10);
    if (++this.depth > 100) throw new RangeError('nested too deeply');
    const result = work();
    this.depth--;
    return result;
  }
}
