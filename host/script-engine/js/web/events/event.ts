/** `Event` and its kinds. */
import { checkCount, defineInterface, toDictionary, toSequence } from "../idl.ts";

/** What dispatching reads and changes. */
interface State {
  target: object | null;
  dispatching: boolean;
  trusted: boolean;
  passive: boolean;
  canceled: boolean;
  stopped: false | "later" | "now";
}

const PHASES = { NONE: 0, CAPTURING_PHASE: 1, AT_TARGET: 2, BUBBLING_PHASE: 3 };

export let stateOf: (event: Event) => State;

export class Event {
  #state: State = { target: null, dispatching: false, trusted: false, passive: false, canceled: false, stopped: false };
  #type: string;
  #bubbles: boolean;
  #cancelable: boolean;
  #composed: boolean;
  #timeStamp = host.now();

  static {
    stateOf = (event) => event.#state;
    for (const [name, value] of Object.entries(PHASES)) {
      for (const owner of [Event, Event.prototype]) Object.defineProperty(owner, name, { value, enumerable: true });
    }
  }

  constructor(...args: [type: string, init?: EventInit]) {
    checkCount(args.length, 1, new.target.name);
    this.#type = `${args[0]}`;
    const init = toDictionary(args[1]);
    [this.#bubbles, this.#cancelable, this.#composed] = [!!init.bubbles, !!init.cancelable, !!init.composed];
  }

  get type(): string {
    return this.#type;
  }

  get bubbles(): boolean {
    return this.#bubbles;
  }

  get cancelable(): boolean {
    return this.#cancelable;
  }

  get composed(): boolean {
    return this.#composed;
  }

  get timeStamp(): number {
    return this.#timeStamp;
  }

  get isTrusted(): boolean {
    return this.#state.trusted;
  }

  get target(): object | null {
    return this.#state.target;
  }

  get srcElement(): object | null {
    return this.#state.target;
  }

  get currentTarget(): object | null {
    return this.#state.dispatching ? this.#state.target : null;
  }

  get eventPhase(): number {
    return this.#state.dispatching ? PHASES.AT_TARGET : PHASES.NONE;
  }

  get defaultPrevented(): boolean {
    return this.#state.canceled;
  }

  get returnValue(): boolean {
    return !this.#state.canceled;
  }

  set returnValue(value: boolean) {
    if (!value) this.preventDefault();
  }

  get cancelBubble(): boolean {
    return this.#state.stopped !== false;
  }

  set cancelBubble(value: boolean) {
    if (value) this.stopPropagation();
  }

  composedPath(): unknown[] {
    return this.#state.dispatching ? [this.#state.target] : [];
  }

  preventDefault(): void {
    if (this.#cancelable && !this.#state.passive) this.#state.canceled = true;
  }

  stopPropagation(): void {
    this.#state.stopped ||= "later";
  }

  stopImmediatePropagation(): void {
    this.#state.stopped = "now";
  }

  initEvent(type: string, bubbles = false, cancelable = false): void {
    if (this.#state.dispatching) return;
    [this.#type, this.#bubbles, this.#cancelable] = [`${type}`, !!bubbles, !!cancelable];
    Object.assign(this.#state, { target: null, trusted: false, canceled: false, stopped: false });
  }
}
defineInterface({ Event }, ["type", "defaultPrevented", "cancelable", "timeStamp"]);

/** A kind of event that only adds members, each of which a function makes from what the constructor was given. */
function kindOfEvent(name: string, members: Record<string, (given: unknown) => unknown>) {
  class Kind extends Event {
    #values: Record<string, unknown> = {};

    static {
      for (const member in members) {
        Object.defineProperty(Kind.prototype, member, {
          get(this: Kind): unknown {
            return this.#values[member];
          },
          configurable: true,
        });
      }
    }

    constructor(...args: [type: string, init?: EventInit & Record<string, unknown>]) {
      super(...args);
      for (const member in members) this.#values[member] = members[member](args[1]?.[member]);
    }
  }
  defineInterface({ [name]: Kind }, ["type", ...Object.keys(members)]);
  return Kind;
}

const any = (given: unknown): unknown => given;
const orNull = (given: unknown): unknown => given ?? null;
const text = (given: unknown = ""): string => `${given}`;
const count = (given: unknown): number => Number(given) >>> 0;
const list = (given: unknown = []): unknown => Object.freeze([...toSequence(given as unknown[], "`ports`")]);

export const CustomEvent = kindOfEvent("CustomEvent", { detail: orNull });
export const PromiseRejectionEvent = kindOfEvent("PromiseRejectionEvent", { promise: any, reason: any });
export const ErrorEvent = kindOfEvent("ErrorEvent", {
  message: text,
  filename: text,
  lineno: count,
  colno: count,
  error: any,
});
export const MessageEvent = kindOfEvent("MessageEvent", {
  data: orNull,
  origin: text,
  lastEventId: text,
  source: orNull,
  ports: list,
});
