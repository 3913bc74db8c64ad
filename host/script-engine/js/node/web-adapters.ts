/** `toWeb` and `fromWeb`, which readable-stream leaves out. */
import type NodeStream from "node:stream";
import type { DuplexOptions, Readable, ReadableOptions, Writable, WritableOptions } from "node:stream";

const ignore = (): void => {};

function readingFrom(source: ReadableStream): ReadableOptions {
  const reader = source.getReader();
  return {
    read() {
      reader.read().then(
        ({ done, value }) => this.push(done ? null : value),
        (error) => this.destroy(error),
      );
    },
    destroy(error, done) {
      reader
        .cancel(error)
        .catch(ignore)
        .then(() => done(error));
    },
  };
}

function writingTo(sink: WritableStream): WritableOptions {
  const writer = sink.getWriter();
  return {
    write: (chunk, _encoding, done) => void writer.write(chunk).then(() => done(), done),
    final: (done) => void writer.close().then(() => done(), done),
    destroy(error, done) {
      (error ? writer.abort(error) : writer.close()).catch(ignore).then(() => done(error));
    },
  };
}

export function addWebAdapters(Stream: typeof NodeStream): void {
  const { finished } = Stream.promises;

  function readableToWeb(source: Readable, options?: { strategy?: QueuingStrategy }): ReadableStream {
    const { readableObjectMode: isObjects, readableHighWaterMark: highWaterMark } = source;
    let isCancelled = false;
    const start = (controller: ReadableStreamDefaultController): void => {
      source.pause().on("data", (chunk) => {
        if (isCancelled) return;
        controller.enqueue(Buffer.isBuffer(chunk) && !isObjects ? new Uint8Array(chunk) : chunk);
        if ((controller.desiredSize ?? 0) <= 0) source.pause();
      });
      finished(source, { writable: false }).then(
        () => isCancelled || controller.close(),
        (error) => controller.error(error),
      );
    };
    const cancel = (reason?: Error): void => {
      isCancelled = true;
      source.destroy(reason);
    };
    const size = (chunk: Uint8Array): number => (isObjects ? 1 : chunk.length);
    return new ReadableStream(
      { start, pull: () => void source.resume(), cancel },
      options?.strategy ?? { highWaterMark, size },
    );
  }

  function writableToWeb(sink: Writable): WritableStream {
    const end = finished(sink, { readable: false });
    return new WritableStream({
      start: (controller) => void end.catch((error) => controller.error(error)),
      write: (chunk) =>
        new Promise((resolve, reject) => {
          // The listener stays only until the sink drains, finishes or fails.
          if (sink.write(chunk)) return resolve();
          const stop = Stream.finished(sink, { readable: false }, (error) => (error ? reject(error) : resolve()));
          sink.once("drain", () => resolve(stop()));
        }),
      close() {
        sink.end();
        return end;
      },
      abort: (reason) => void sink.destroy(reason),
    });
  }

  function duplexFromWeb({ readable, writable }: ReadableWritablePair, options?: DuplexOptions): NodeStream {
    const [reading, writing] = [readingFrom(readable), writingTo(writable)];
    function destroy(this: Readable & Writable, error: Error | null, done: (error?: Error | null) => void): void {
      writing.destroy?.call(this, error, ignore);
      reading.destroy?.call(this, error, done);
    }
    return new Stream.Duplex({ allowHalfOpen: false, ...options, ...reading, ...writing, destroy } as DuplexOptions);
  }

  Object.assign(Stream.Readable, {
    fromWeb: (source: ReadableStream, options?: ReadableOptions) =>
      new Stream.Readable({ ...options, ...readingFrom(source) }),
    toWeb: readableToWeb,
  });
  Object.assign(Stream.Writable, {
    fromWeb: (sink: WritableStream, options?: WritableOptions) =>
      new Stream.Writable({ ...options, ...writingTo(sink) }),
    toWeb: writableToWeb,
  });
  Object.assign(Stream.Duplex, {
    fromWeb: duplexFromWeb,
    toWeb: (duplex: Readable & Writable) => ({ readable: readableToWeb(duplex), writable: writableToWeb(duplex) }),
  });
}
