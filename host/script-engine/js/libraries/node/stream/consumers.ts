type Source = AsyncIterable<string | Uint8Array>;

async function buffer(source: Source): Promise<Buffer<ArrayBuffer>> {
  return Buffer.concat(await Array.fromAsync(source, (chunk) => Buffer.from(chunk)));
}

const text = async (source: Source): Promise<string> => new TextDecoder().decode(await buffer(source));

export default {
  arrayBuffer: async (source: Source): Promise<ArrayBuffer> => (await buffer(source)).buffer,
  blob: async (source: Source): Promise<Blob> => new Blob([await buffer(source)]),
  buffer,
  json: async (source: Source): Promise<unknown> => JSON.parse(await text(source)),
  text,
};
