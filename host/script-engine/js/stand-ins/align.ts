/**
 * Stands in for sucrase's maker of source maps. Sucrase keeps lines; this pads its output so that each token
 * keeps its column too. Errors then point into the TypeScript with no map at all.
 */
export default function align(
  { code, mappings }: { code: string; mappings: (number | undefined)[] },
  _path: string,
  _options: unknown,
  source: string,
  tokens: { start: number }[],
): string {
  const [sourceColumn, codeColumn] = [columnsIn(source), columnsIn(code)];
  const pieces: string[] = [];
  let copied = 0;
  let lineStart = 0;
  let added = 0;
  tokens.forEach(({ start }, index) => {
    const offset = mappings[index];
    if (offset === undefined || offset < copied) return;
    const column = codeColumn(offset);
    if (offset - column !== lineStart) [lineStart, added] = [offset - column, 0];
    const missing = sourceColumn(start) - column - added;
    if (missing <= 0) return;
    pieces.push(code.slice(copied, offset), " ".repeat(missing));
    copied = offset;
    added += missing;
  });
  return pieces.join("") + code.slice(copied);
}

/** Gives the column of each offset, in one pass while they rise. */
function columnsIn(text: string): (offset: number) => number {
  let start = 0;
  let end = text.indexOf("\n");
  return (offset) => {
    while (end >= 0 && end < offset) [start, end] = [end + 1, text.indexOf("\n", end + 1)];
    return offset - start;
  };
}
