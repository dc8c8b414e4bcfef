// JSON may hold these raw, but Node's readline and Python's splitlines end a line at them.
const LINE_ENDS = /[\x85\u2028\u2029]/g;

/** The same JSON, which no reader takes for more than one line. */
export const onOneLine = (json: string): string =>
  json.replace(LINE_ENDS, (end) => `\\u${end.charCodeAt(0).toString(16).padStart(4, '0')}`);

export const jsonLine = (value: unknown): string => `${onOneLine(JSON.stringify(value))}\n`;
