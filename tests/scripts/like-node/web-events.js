const attempt = (work) => {
  try {
    return work();
  } catch (error) {
    return error.name;
  }
};

function listeners() {
  const [target, controller, seen] = [new EventTarget(), new AbortController(), []];
  const twice = () => seen.push("twice");
  target.addEventListener("a", twice);
  target.addEventListener("a", twice);
  target.addEventListener("a", () => seen.push("once"), { once: true });
  target.addEventListener("a", { handleEvent: (event) => seen.push(event.detail) }, { signal: controller.signal });
  target.dispatchEvent(new CustomEvent("a", { detail: 1 }));
  controller.abort();
  target.dispatchEvent(new CustomEvent("a", { detail: 2 }));
  target.removeEventListener("a", twice);
  target.dispatchEvent(new Event("a"));
  return seen;
}

function stopping() {
  const [target, event, seen] = [new EventTarget(), new Event("a", { cancelable: true }), []];
  target.addEventListener("a", function (event) {
    seen.push(this === target, event.currentTarget === target, event.eventPhase);
    event.preventDefault();
    event.stopImmediatePropagation();
  });
  target.addEventListener("a", () => seen.push("too late"));
  return [target.dispatchEvent(event), seen, event.defaultPrevented, event.currentTarget, event.target === target];
}

function aborting() {
  const [controller, seen] = [new AbortController(), []];
  const either = AbortSignal.any([new AbortController().signal, controller.signal]);
  controller.signal.onabort = (event) => seen.push([event.type, event.isTrusted, event instanceof Event]);
  either.addEventListener("abort", () => seen.push(either.reason === controller.signal.reason));
  controller.abort();
  controller.abort("again");
  const { name, message, code } = either.reason;
  return [seen, name, message, code, attempt(() => either.throwIfAborted()), either instanceof EventTarget];
}

async function timingOut() {
  const signal = AbortSignal.timeout(1);
  await new Promise((done) => setTimeout(done, 20));
  return [signal.reason.name, signal.reason.message, signal.reason instanceof DOMException];
}

async function channels() {
  const [outer, inner] = [new MessageChannel(), new MessageChannel()];
  const next = (port) => new Promise((done) => port.addEventListener("message", done, { once: true }));
  const sent = { list: [1] };
  outer.port1.postMessage(sent, [inner.port2]);
  sent.list.push(2);
  inner.port1.postMessage("waiting");
  const { data, ports } = await next(outer.port2);
  const forwarded = await next(ports[0]);
  outer.port1.close();
  inner.port1.close();
  return [data, ports.length, forwarded.data, forwarded instanceof MessageEvent];
}

function measuring() {
  performance.mark("start", { startTime: 2 });
  performance.mark("end", { startTime: 5 });
  const { name, entryType, startTime, duration } = performance.measure("work", "start", "end");
  performance.clearMarks("start");
  return [name, entryType, startTime, duration, performance.getEntriesByType("mark").map((entry) => entry.name)];
}

export default async function () {
  return {
    listeners: listeners(),
    stopping: stopping(),
    aborting: aborting(),
    timingOut: await timingOut(),
    channels: await channels(),
    measuring: measuring(),
    timeOrigin: Math.abs(performance.timeOrigin + performance.now() - Date.now()) < 60_000,
    misuse: [() => new Event(), () => new AbortSignal(), () => new EventTarget().dispatchEvent({})].map(attempt),
    names: [Event, CustomEvent, EventTarget, AbortSignal, URL, Blob, TextDecoder].map((type) => type.name),
  };
}
