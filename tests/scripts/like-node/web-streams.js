async function collect(stream) {
  const chunks = [];
  for await (const chunk of stream) chunks.push(chunk);
  return chunks;
}

const failure = (promise) => promise.then(() => "no error", (error) => error.name ?? error);

async function backpressure() {
  let pulls = 0;
  const stream = new ReadableStream({ pull: (out) => out.enqueue(++pulls) }, new CountQueuingStrategy({ highWaterMark: 3 }));
  await new Promise((done) => setTimeout(done));
  return [pulls, (await stream.getReader().read()).value];
}

async function leavingEarly() {
  let canceled = false;
  const stream = new ReadableStream({ pull: (out) => out.enqueue(1), cancel: () => (canceled = true) });
  for await (const _ of stream) break;
  return [canceled, stream.locked];
}

async function ownBuffer() {
  const reader = new Blob(["abcde"]).stream().getReader({ mode: "byob" });
  const parts = [];
  for (let part; !(part = await reader.read(new Uint8Array(2))).done; ) parts.push([...part.value]);
  return parts;
}

async function abortedPipe() {
  const [controller, seen] = [new AbortController(), []];
  const source = new ReadableStream({ pull: (out) => out.enqueue("x"), cancel: (why) => seen.push(`cancel ${why}`) });
  const sink = new WritableStream({ write: () => controller.abort("enough"), abort: (why) => seen.push(`abort ${why}`) });
  return [await failure(source.pipeTo(sink, { signal: controller.signal })), seen];
}

export default async function () {
  const double = new TransformStream({ transform: (n, out) => out.enqueue(n * 2), flush: (out) => out.enqueue("end") });
  const broken = new TransformStream({ transform: () => Promise.reject(new RangeError("no")) });
  const bytes = [[0xef, 0xbb], [0xbf, 0x68, 0xc3], [0xa9, 0xe2]].map((part) => Uint8Array.from(part));
  const locked = new ReadableStream();
  locked.getReader();
  return {
    transformed: await collect(ReadableStream.from([1, 2]).pipeThrough(double)),
    teed: await Promise.all(ReadableStream.from("ab".split("")).tee().map(collect)),
    errored: await failure(collect(ReadableStream.from([1]).pipeThrough(broken))),
    locked: await failure(locked.cancel()),
    backpressure: await backpressure(),
    leavingEarly: await leavingEarly(),
    ownBuffer: await ownBuffer(),
    abortedPipe: await abortedPipe(),
    decoded: await collect(ReadableStream.from(bytes).pipeThrough(new TextDecoderStream())),
    encoded: (await collect(ReadableStream.from(["a\ud83d", "\ude00", "\ud83d"]).pipeThrough(new TextEncoderStream()))).map(
      (chunk) => [...chunk],
    ),
    asJson: JSON.stringify([locked, new WritableStream(), double]),
    names: [ReadableStream.name, `${new WritableStream()}`, new TextDecoderStream("latin1").encoding],
  };
}
