/** `path-browserify`, which follows Node 10, with what Node has added since. */
import type { FormatInputPathObject } from "node:path";
import posix from "path-browserify";
import { missing } from "../../node/errors.ts";

const { format } = posix;

Object.assign(posix, {
  format: (parts: FormatInputPathObject): string =>
    format(parts?.ext && !parts.ext.startsWith(".") ? { ...parts, ext: `.${parts.ext}` } : parts),
  toNamespacedPath: (path: string): string => path,
});

const functions = Object.entries(posix).filter(([, value]) => typeof value === "function");
const win32 = { sep: "\\", delimiter: ";", posix };
Object.assign(win32, { win32 }, Object.fromEntries(functions.map(([name]) => [name, missing(`path.win32.${name}`)])));

export default Object.assign(posix, { win32 });
