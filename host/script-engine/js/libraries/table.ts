/** What `console.table` prints. */

const { inspect } = host.library("inspect");

const isObject = (value: unknown): value is Record<string, unknown> => Object(value) === value;

function cell(value: unknown): string {
  const depth = isObject(value) && !Array.isArray(value) && Object.keys(value).length > 2 ? -1 : 0;
  return inspect(value, { depth, maxArrayLength: 3, breakLength: Infinity });
}

/** The heading, and then the rows. */
function cellsOf(data: object, only: string[] | undefined): string[][] {
  if (data instanceof Map) {
    return [["(iteration index)", "Key", "Values"], ...Array.from(data, (entry, n) => [`${n}`, ...entry.map(cell)])];
  }
  if (data instanceof Set) {
    return [["(iteration index)", "Values"], ...Array.from(data, (value, n) => [`${n}`, cell(value)])];
  }
  const rows = Object.entries(data);
  const columns = only ?? [...new Set(rows.flatMap(([, row]) => (isObject(row) ? Object.keys(row) : [])))];
  const hasValues = !only && rows.some(([, row]) => !isObject(row));
  return [
    ["(index)", ...columns, ...(hasValues ? ["Values"] : [])],
    ...rows.map(([index, row]) => [
      index,
      ...columns.map((name) => (isObject(row) && Object.hasOwn(row, name) ? cell(row[name]) : "")),
      ...(hasValues ? [isObject(row) ? "" : cell(row)] : []),
    ]),
  ];
}

export function table(data: object, only?: string[]): string {
  const cells = cellsOf(data, only);
  const widths = cells[0].map((_, column) => cells.reduce((most, row) => Math.max(most, row[column].length), 0));
  const rule = ([left, middle, right]: string): string =>
    left + widths.map((width) => "─".repeat(width + 2)).join(middle) + right;
  const [heading, ...rows] = cells.map((row) => `│ ${row.map((text, n) => text.padEnd(widths[n])).join(" │ ")} │`);
  return [rule("┌┬┐"), heading, rule("├┼┤"), ...rows, rule("└┴┘")].join("\n");
}
