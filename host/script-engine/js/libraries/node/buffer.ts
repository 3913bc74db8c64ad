import { bytesOf } from "../../bytes.ts";
import { withGlobals } from "../../node/lazy.ts";

const { Buffer, constants } = host.library("buffer");

function SlowBuffer(size: number): Uint8Array {
  return Buffer(size);
}

/** Decoding replaces what is not UTF-8, so only valid bytes come back as they were. */
const isUtf8 = (bytes: Bytes): boolean => host.compareBytes(host.encode(host.decode(bytes)), bytes) === 0;

export default withGlobals(
  {
    Buffer,
    SlowBuffer,
    constants,
    kMaxLength: constants.MAX_LENGTH,
    kStringMaxLength: constants.MAX_STRING_LENGTH,
    isUtf8: (data: Binary): boolean => isUtf8(bytesOf(data)),
    isAscii: (data: Binary): boolean => bytesOf(data).every((byte) => byte < 0x80),
  },
  ["atob", "btoa", "Blob", "File"],
);
