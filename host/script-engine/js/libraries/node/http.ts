/** Only `Agent`, which clients make even when they go on to use `fetch`. Nothing reads its options. */
const EventEmitter = host.builtin("events");

/** Not a class, as older packages extend it by calling it. */
function Agent(this: { options: object }, options?: object): void {
  Reflect.apply(EventEmitter, this, []);
  this.options = { ...options };
}
Object.setPrototypeOf(Agent.prototype, EventEmitter.prototype);
Agent.prototype.destroy = (): void => {};

export default { Agent, globalAgent: Reflect.construct(Agent, []) };
