/** `MessageChannel` and `MessagePort`. Both ends are in one script. */
import { checkInternal, defineInterface, INTERNAL } from "../web/idl.ts";

const { defineHandler, EventTarget, fire, MessageEvent } = host.library("events");

/** One end of a channel, which a transfer hands from port to port. */
interface End {
  port: MessagePort;
  other?: End;
  /** The messages that have arrived, and last, once the channel is closed, `undefined`. */
  inbox: ([data: unknown, ports: unknown[]] | undefined)[];
}

let entangle: (one: MessagePort, other: MessagePort) => void;
/** Gives the port that will take the place of `port`, and a function that makes it do so. */
export let prepareTransfer: (port: unknown) => [MessagePort, () => void];

export class MessagePort extends EventTarget {
  #end: End | undefined = { port: this, inbox: [] };
  #started = false;

  static {
    entangle = (one, other) => {
      const [near, far] = [one.#end, other.#end] as End[];
      [near.other, far.other] = [far, near];
    };
    prepareTransfer = (given) => {
      const [port, successor] = [given as MessagePort, new MessagePort(INTERNAL)];
      const end = port.#end;
      if (!end) throw new DOMException("a closed MessagePort could not be transferred", "DataCloneError");
      const move = (): void => {
        [end.port, successor.#end, port.#end] = [successor, end, undefined];
      };
      return [successor, move];
    };
  }

  constructor(key: unknown = undefined) {
    checkInternal(key);
    super();
  }

  postMessage(value: unknown, options: Iterable<unknown> | { transfer?: unknown[] } | null = null): void {
    const transfer = Symbol.iterator in Object(options) ? options : Object(options).transfer;
    if (Array.isArray(transfer) && transfer.includes(this)) {
      throw new DOMException("a MessagePort cannot be sent through itself", "DataCloneError");
    }
    const message = host.library("clone").cloneWithTransfer(value, transfer);
    const far = this.#end?.other;
    if (!far) return;
    far.inbox.push(message);
    far.port.#deliverLater();
  }

  start(): void {
    if (this.#started) return;
    this.#started = true;
    for (const _ of this.#end?.inbox ?? []) this.#deliverLater();
  }

  close(): void {
    const far = this.#end?.other;
    if (this.#end) setTimeout(fire, 0, this, "close");
    this.#end = undefined;
    if (!far) return;
    far.other = undefined;
    far.inbox.push(undefined);
    far.port.#deliverLater();
  }

  /** As in Node, listening starts a port. */
  addEventListener(...args: Parameters<InstanceType<typeof EventTarget>["addEventListener"]>): void {
    super.addEventListener(...args);
    if (args[0] === "message") this.start();
  }

  /** Node's way to say whether a port keeps the program running. Nothing keeps a step from ending. */
  ref(): void {}
  unref(): void {}

  #deliverLater(): void {
    setTimeout(() => {
      const inbox = this.#end?.inbox;
      if (!inbox?.length || (inbox[0] && !this.#started)) return;
      const message = inbox.shift();
      if (!message) return this.close();
      fire(this, "message", () => new MessageEvent("message", { data: message[0], ports: message[1] }));
    });
  }
}
defineInterface({ MessagePort });
for (const event of ["message", "messageerror", "close"]) defineHandler(MessagePort, event);

export class MessageChannel {
  #port1 = new MessagePort(INTERNAL);
  #port2 = new MessagePort(INTERNAL);

  constructor() {
    entangle(this.#port1, this.#port2);
  }

  get port1(): MessagePort {
    return this.#port1;
  }

  get port2(): MessagePort {
    return this.#port2;
  }
}
defineInterface({ MessageChannel }, ["port1", "port2"]);
