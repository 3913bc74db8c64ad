/** Timers and requests: all that a script can wait for. */

interface Timer {
  id: number;
  due: number;
  run: () => void;
}

type OnReply = (reply: WireReply) => void;

/** Longer than any step may run, and short enough for the clock. */
const MAX_DELAY = 2 ** 31;
/** As many as the host sends at once. Each holds some of the host's resources, of which a guest has only so many. */
const MAX_OPEN_REQUESTS = 32;

/** Soonest first, from `head` on. A cleared timer stays until it comes up. */
let queue: Timer[] = [];
let head = 0;
const live = new Set<number>();
/** The requests that the host has. */
const open = new Map<number, OnReply>();
/** The requests that wait for their turn, oldest first. */
const waiting = new Map<number, [WireRequest, OnReply]>();
let lastId = 0;

function schedule(id: number, delay: unknown, run: () => void): void {
  const due = host.now() + Math.min(Math.max(Number(delay) || 0, -1), MAX_DELAY);
  let [low, high] = [head, queue.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (queue[middle].due <= due) low = middle + 1;
    else high = middle;
  }
  queue.splice(low, 0, { id, due, run });
}

function start(repeats: boolean, callback: unknown, delay: unknown, args: unknown[]): number {
  if (typeof callback !== "function") throw new TypeError("a timer takes a function");
  const id = ++lastId;
  const run = (): void => {
    if (repeats) schedule(id, delay, run);
    else live.delete(id);
    callback(...args);
  };
  live.add(id);
  schedule(id, delay, run);
  return id;
}

export const timers = {
  setTimeout: (callback: unknown, delay?: unknown, ...args: unknown[]): number => start(false, callback, delay, args),
  setInterval: (callback: unknown, delay?: unknown, ...args: unknown[]): number => start(true, callback, delay, args),
  clearTimeout: (id: unknown): void => void live.delete(Number(id)),
  clearInterval: (id: unknown): void => void live.delete(Number(id)),
};

function send(id: number, request: WireRequest, onReply: OnReply): void {
  host.send(id, request);
  open.set(id, onReply);
}

/** Sends a request in its turn, and gives a function that abandons it. */
export function exchange(request: WireRequest, onReply: OnReply): () => void {
  const id = ++lastId;
  if (waiting.size === 0 && open.size < MAX_OPEN_REQUESTS) send(id, request, onReply);
  else waiting.set(id, [request, onReply]);
  return () => {
    if (open.delete(id)) host.cancel(id);
    else waiting.delete(id);
  };
}

/** Only `turn` calls this. If an abort did, it would send requests that the same signal is about to abort. */
function sendOldestWaiting(): void {
  const [[id, [request, onReply]]] = waiting;
  waiting.delete(id);
  try {
    send(id, request, onReply);
  } catch (error) {
    onReply({ id, error: (error as Error).message });
  }
}

/** Waits for the next thing to happen and runs its callback, or says that nothing will. */
export function turn(): boolean {
  if (waiting.size > 0 && open.size < MAX_OPEN_REQUESTS) {
    sendOldestWaiting();
    return true;
  }
  while (head < queue.length && !live.has(queue[head].id)) head++;
  if (head > queue.length / 2) [queue, head] = [queue.slice(head), 0];
  if (head === queue.length && open.size === 0) return false;
  const reply = host.wait(queue[head]?.due);
  if (reply) {
    const onReply = open.get(reply.id);
    open.delete(reply.id);
    onReply?.(reply);
  } else {
    queue[head++].run();
  }
  return true;
}
