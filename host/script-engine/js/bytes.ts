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
  // A detached buffer is empty, and can have no view.
  if (data.byteLength === 0) return new Uint8Array();
  const view = ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    : new Uint8Array(data);
  return view as Bytes;
}

/** A copy of the pieces, one after the other. */
export function concat(pieces: ArrayLike<number>[]): Bytes {
  const whole = new Uint8Array(pieces.reduce((length, piece) => length + piece.length, 0));
  let offset = 0;
  for (const piece of pieces) {
    whole.set(piece, offset);
    offset += piece.length;
  }
  return whole;
}
