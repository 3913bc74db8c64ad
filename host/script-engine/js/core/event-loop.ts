/** Timers and requests: all that a script can wait for. */

interface Timer {
  id: number;
  due: number;
  run: () => void;
}

/** Longer than any step may run, and short enough for the clock. */
const MAX_DELAY = 2 ** 31;

/** Soonest first, from `head` on. A cleared timer stays until it comes up. */
let queue: Timer[] = [];
let head = 0;
const live = new Set<number>();
const requests = new Map<number, (reply: WireReply) => void>();
let lastId = 0;

function schedule(id: number, delay: unknown, run: () => void): void {
  const due = host.now() + Math.min(Math.max(Number(delay) || 0, 0), MAX_DELAY);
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

/** Sends a request, and gives a function that abandons it. */
export function exchange(request: WireRequest, onReply: (reply: WireReply) => void): () => void {
  const id = ++lastId;
  host.send(id, request);
  requests.set(id, onReply);
  return () => {
    if (requests.delete(id)) host.cancel(id);
  };
}

/** Waits for the next thing to happen and runs its callback, or says that nothing will. */
export function turn(): boolean {
  while (head < queue.length && !live.has(queue[head].id)) head++;
  if (head > queue.length / 2) [queue, head] = [queue.slice(head), 0];
  if (head === queue.length && requests.size === 0) return false;
  const reply = host.wait(queue[head]?.due);
  if (reply) {
    const onReply = requests.get(reply.id);
    requests.delete(reply.id);
    onReply?.(reply);
  } else {
    queue[head++].run();
  }
  return true;
}
