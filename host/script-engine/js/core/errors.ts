/** Makes errors name the user's own files, lines and columns, and nothing of the engine. */
import { failureData } from "../../../../sdk/js/failure.ts";

export interface Place {
  file: string;
  line: number;
  column: number;
}

interface Frame extends Place {
  name: string | undefined;
}

const FRAME = /^ {4}at (?:(.*?) \((.*):(\d+):(\d+)\)|(.*):(\d+):(\d+))$/gm;
/** How many places a failure's message lists. */
const PLACES = 4;
const COMMON_JS = /^(require|module|exports|__dirname|__filename) is not defined$/;

const show = ({ file, line, column }: Place): string => `${file}:${line}:${column}`;

/** QuickJS's own stacks start with a frame, and count columns in the wrapped text. Ours start with a heading. */
function framesOf(stack: unknown): Frame[] {
  if (typeof stack !== "string") return [];
  const [first, indent, wrapper] = (stack.startsWith("    at ") && host.origin()) || [0, 0, 0];
  return [...stack.matchAll(FRAME)].flatMap((match) => {
    const [file, line] = [match[2] ?? match[5], Number(match[3] ?? match[6])];
    const column = Math.max(1, Number(match[4] ?? match[7]) - (line === first ? wrapper : 0)) + indent;
    return file.startsWith("<") ? [] : [{ name: match[1], file, line, column }];
  });
}

/** An error of the user's own class belongs where it was made, not where the class is. */
function outsideConstructors(error: object, frames: Frame[]): Frame[] {
  const names = new Set<unknown>();
  for (let type = error.constructor; type?.prototype instanceof Error; type = Object.getPrototypeOf(type)) {
    names.add(type.name);
  }
  const first = frames.findIndex((frame) => !names.has(frame.name));
  return frames.slice(Math.max(first, 0));
}

const stack = Object.getOwnPropertyDescriptor(Error.prototype, "stack") as PropertyDescriptor;

/** The stack as QuickJS wrote it. */
export const nativeStack = (error: unknown): unknown => stack.get?.call(error);

// Libraries, and people, expect a stack as V8 writes it.
Object.defineProperty(Error.prototype, "stack", {
  ...stack,
  get(this: Error): unknown {
    const own = nativeStack(this);
    if (typeof own !== "string" || (own && !own.startsWith("    at "))) return own;
    const lines = outsideConstructors(this, framesOf(own)).map(
      (frame) => `\n    at ${frame.name ? `${frame.name} (${show(frame)})` : show(frame)}`,
    );
    return Error.prototype.toString.call(this) + lines.join("");
  },
});

/** Makes an error point into a file that has not run. */
export function placed(error: Error, place: Place): Error {
  return Object.defineProperty(error, "stack", { value: `${error.name}\n    at ${show(place)}` });
}

export function placeAt(file: string, text: string, offset: number): Place {
  const lines = text.slice(0, offset).split("\n");
  return { file, line: lines.length, column: lines[lines.length - 1].length + 1 };
}

function summary(thrown: unknown, causes = 3): string {
  if (Object(thrown) !== thrown) return String(thrown);
  const { name, message, cause } = thrown as Partial<Error>;
  if (typeof message !== "string") return host.library("inspect").inspect(thrown, { breakLength: Infinity });
  const kind = typeof name === "string" ? name : "Error";
  let text = !message ? kind : kind === "Error" ? message : `${kind}: ${message}`;
  if (kind === "ReferenceError" && COMMON_JS.test(message)) text += "; a script is an ES module, so use `import`";
  return cause === undefined || causes === 0 ? text : `${text}, caused by: ${summary(cause, causes - 1)}`;
}

/** Why an execution failed. */
export function failure(thrown: unknown): { message: string; permanent: boolean; data: string | undefined } {
  const { stack, permanent } = Object(thrown);
  const all = [...new Set(framesOf(stack).map(show))];
  const places = all.slice(0, PLACES);
  // However deep in a package it began, the user's own call is among them.
  const own = all.find((place) => !place.includes("node_modules/"));
  if (own && !places.includes(own)) places[PLACES - 1] = own;
  const where = places.length > 0 ? ` (at ${places.join(", called from ")})` : "";
  const message = (summary(thrown) + where).toWellFormed();
  return { message, permanent: permanent === true, data: failureData(thrown, host.toJson) };
}

/** Why a script cannot be used. */
export function problem(thrown: unknown): { message: string; place: Place | undefined } {
  return { message: summary(thrown).toWellFormed(), place: framesOf(Object(thrown).stack)[0] };
}
