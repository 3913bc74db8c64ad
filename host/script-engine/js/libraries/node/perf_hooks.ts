import { withGlobals } from "../../node/lazy.ts";

export default withGlobals(
  {},
  Object.getOwnPropertyNames(globalThis).filter((name) => /^performance/i.test(name)),
);
