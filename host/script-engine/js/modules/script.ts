/** A `.js` or `.ts` step: its source files, and what it exports. */
import { nativeStack, placeAt, placed } from "../core/errors.ts";

type Exports = Record<string, unknown>;

const DESCRIBED = ["description", "input", "output", "config", "answer", "suspend"];

export const script: { step: unknown; exports: Exports } = { step: undefined, exports: {} };

export function adopt(exports: Exports, file: string): void {
  if (typeof exports.default !== "function") {
    const message = "a script must export its step: `export default async function (ctx) { … }`";
    throw placed(new Error(message), { file, line: 1, column: 1 });
  }
  script.step = exports.default;
  script.exports = exports;
}

export function describe(): Exports {
  return Object.fromEntries(DESCRIBED.map((key) => [key, script.exports[key]]));
}

export function toJavaScript(file: string, text: string): string {
  if (/\.json$/i.test(file)) return fromJson(file, text);
  if (!/\.m?ts$/i.test(file)) return text;
  try {
    return host.library("typescript").stripTypes(text);
  } catch (thrown) {
    const { pos, message } = thrown as Error & { pos?: number };
    const reason = message.replace(/^Error transforming .*?: | \(\d+:\d+\)$/g, "");
    throw placed(new SyntaxError(reason), placeAt(file, text, pos ?? 0));
  }
}

function fromJson(file: string, text: string): string {
  try {
    JSON.parse(text);
  } catch (thrown) {
    const { message } = thrown as Error;
    const [, line = 1, column = 1] = /<input>:(\d+):(\d+)/.exec(`${nativeStack(thrown)}`) ?? [];
    throw placed(new SyntaxError(`not valid JSON: ${message}`), { file, line: Number(line), column: Number(column) });
  }
  return `export default JSON.parse(${JSON.stringify(text)});`;
}

/** What a file may ask for with `import("…")`, which QuickJS only looks for once it runs. */
export function lateImports(text: string): string[] {
  if (!text.includes("import(")) return [];
  return [...text.matchAll(/\bimport\(\s*["'`](\.[^"'`\n]*)["'`]/g)].map((match) => match[1]);
}

export function importError(specifier: string, reason: string, importer: string, text: string | undefined): Error {
  const error = new Error(`cannot import "${specifier}": ${reason}`);
  if (text === undefined) return error;
  const offset = Math.max(text.indexOf(`"${specifier}"`), text.indexOf(`'${specifier}'`), 0);
  return placed(error, placeAt(importer, text, offset));
}

export function placeMissingExport(error: unknown, sources: [file: string, text: string][]): unknown {
  if (!(error instanceof SyntaxError)) return error;
  const [, name, exporter] = /^Could not find export '(.*)' in module '(.*)'$/.exec(error.message) ?? [];
  if (name === undefined) return error;
  const stem = (path: string): string => path.replace(/(\/index)?\.m?[jt]s$/, "").replace(/.*\//, "");
  for (const [file, text] of sources) {
    for (const match of text.matchAll(/\b(?:import|export)\b\s*([^;"'=(]*?)\bfrom\s*["']([^"']*)/g)) {
      const [, names, specifier] = match;
      const asks = names.split(/[^\w$]+/).includes(name) || (name === "default" && /^[\w$]/.test(names));
      if (asks && stem(specifier) === stem(exporter)) return placed(error, placeAt(file, text, match.index));
    }
  }
  return error;
}
