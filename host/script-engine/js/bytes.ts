export function isBinary(value: unknown): value is Binary {
  return ArrayBuffer.isView(value) || value instanceof ArrayBuffer || value instanceof SharedArrayBuffer;
}

/** A view of the same memory. */
export function bytesOf(data: unknown): Bytes {
  if (!isBinary(data)) {
    throw new TypeError(
      "expected an ArrayBuffer or a typed array; make one of text with `new TextEncoder().encode(text)`",
    );
  }
  const view = ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    : new Uint8Array(data);
  return view as Bytes;
}
