const attempt = (work) => {
  try {
    return work();
  } catch (error) {
    return [error.name, error.code];
  }
};

const decode = (bytes, ...options) => attempt(() => new TextDecoder(...options).decode(Uint8Array.from(bytes)));

function byteByByte(bytes, label) {
  const decoder = new TextDecoder(label);
  return [...bytes.map((byte) => decoder.decode(Uint8Array.of(byte), { stream: true })), decoder.decode()];
}

function encodeInto(text, size) {
  const target = new Uint8Array(size);
  return [new TextEncoder().encodeInto(text, target), [...target]];
}

export default function () {
  const url = new URL("https://user@example.com/a?b=1");
  const members = [];
  for (const name in url) members.push(name);
  return {
    malformed: [decode([0x61, 0xf0, 0x9f, 0x62, 0xff]), decode([0xff], "utf-8", { fatal: true })],
    marks: [false, true].map((ignoreBOM) => decode([0xef, 0xbb, 0xbf, 0x61], "utf8", { ignoreBOM })),
    legacy: [
      decode([0xe9], "latin1"),
      decode([0xd6, 0xd0], "gbk"),
      decode([0x93, 0xfa], "Shift_JIS"),
      decode([0xc7, 0xd1], "euc-kr"),
      decode([0xa4, 0xa4], "big5"),
      decode([0xfe, 0xff, 0x00, 0x61], "utf-16be"),
    ],
    unknown: decode([], "utf-7"),
    streamed: [byteByByte([0xf0, 0x9f, 0x98, 0x80, 0xc3]), byteByByte([0x3d, 0xd8, 0x00, 0xde], "utf-16le")],
    encodeInto: [encodeInto("aé😀", 6), encodeInto("aé😀", 7), encodeInto("\ud800", 3), encodeInto("a", 0)],
    base64: [btoa("é"), atob(" 6Q "), attempt(() => btoa("€")), attempt(() => atob("a"))],
    badUrl: attempt(() => new URL("/path")),
    urlMembers: members.sort(),
  };
}
