/** What `Request` and `Response` share: headers, and the ways to read a body. */
import { isWhole, type Owner, readAll, toBytes } from "./body.ts";
import { getHeader, type Headers, headersOf } from "./headers.ts";

export interface MessageState extends Owner {
  isImmutable: boolean;
}

/** The state of a message of either class, or nothing for any other value. */
export let stateOf: (value: unknown) => MessageState | undefined;

/** A body that is whole is converted at once, so that an error's stack still has the caller. */
function consume<Value>(state: Owner, convert: (bytes: Bytes, isOwn: boolean) => Value): Value | Promise<Value> {
  const content = state.body ? state.body.take() : "";
  if (isWhole(content)) return convert(toBytes(content), typeof content === "string");
  return readAll(content).then((bytes) => convert(bytes, true));
}

const toOwn = (bytes: Bytes, isOwn: boolean): Bytes => (isOwn ? bytes : bytes.slice());

function toText(bytes: Bytes): string {
  return host.decode(bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf ? bytes.subarray(3) : bytes);
}

function toJson(bytes: Bytes): unknown {
  try {
    return host.parseJson(bytes);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    const start = JSON.stringify(toText(bytes.subarray(0, 160)).slice(0, 40));
    throw new SyntaxError(`the body is not JSON (${error.message}); it starts with ${start}`);
  }
}

/** Of several types, the last that is valid counts. */
function mimeType(state: Owner): string {
  const listed = getHeader(state.headers, "content-type")?.match(/(?:"(?:\\.|[^"\\])*"?|[^,"])+/g) ?? [];
  return listed.map((text) => host.mimeType(text)).findLast((type) => type && !type.startsWith("*/*")) ?? "";
}

export class Message {
  #state: MessageState;
  #headers: Headers | undefined;

  static {
    stateOf = (value) => (typeof value === "object" && value !== null && #state in value ? value.#state : undefined);
  }

  constructor(state: MessageState) {
    this.#state = state;
  }

  get headers(): Headers {
    this.#headers ??= headersOf(this.#state, this.#state.isImmutable);
    return this.#headers;
  }

  get body(): ReadableStream | null {
    return this.#state.body?.toStream() ?? null;
  }

  get bodyUsed(): boolean {
    return this.#state.body?.isUsed ?? false;
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return consume(this.#state, (bytes, isOwn) => toOwn(bytes, isOwn).buffer);
  }

  async blob(): Promise<Blob> {
    return consume(this.#state, (bytes) => new Blob([bytes], { type: mimeType(this.#state) }));
  }

  async bytes(): Promise<Bytes> {
    return consume(this.#state, toOwn);
  }

  async formData(): Promise<unknown> {
    const state = this.#state;
    return consume(state, (bytes) => host.library("blob").decodeFormData(bytes, mimeType(state) || null));
  }

  async json(): Promise<unknown> {
    return consume(this.#state, toJson);
  }

  async text(): Promise<string> {
    return consume(this.#state, toText);
  }
}
