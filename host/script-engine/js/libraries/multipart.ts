/** Reads `multipart/form-data`, which few scripts do. */
import { getMultipartBoundary, type MultipartPart, parseMultipart } from "@remix-run/multipart-parser";

/** `limits.memory` is the limit. */
const UNLIMITED = { maxHeaderSize: Infinity, maxFileSize: Infinity, maxParts: Infinity, maxTotalSize: Infinity };

const unquote = (name: string): string => name.replace(/%(22|0D|0A)/gi, (escaped) => decodeURIComponent(escaped));

function toEntry({ name, filename, bytes, headers }: MultipartPart): [string, string | File] {
  if (name === undefined) throw new Error("a part has no name");
  if (filename === undefined) return [unquote(name), host.decode(bytes as Bytes)];
  const type = headers["content-type"] ?? "text/plain";
  return [unquote(name), new File([bytes as Bytes], unquote(filename), { type })];
}

export function parse(bytes: Bytes, contentType: string): [string, string | File][] {
  try {
    const boundary = getMultipartBoundary(contentType);
    if (!boundary) throw new Error("its Content-Type has no boundary");
    if (bytes.length === 0) throw new Error("it is empty");
    return Array.from(parseMultipart(bytes, { boundary, ...UNLIMITED }), toEntry);
  } catch (error) {
    throw new TypeError(`the body is not a multipart form: ${(error as Error).message}`);
  }
}
