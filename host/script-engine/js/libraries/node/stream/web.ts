import { withGlobals } from "../../../node/lazy.ts";

const isStreamClass = (name: string): boolean => /^[A-Z]\w*(Stream|QueuingStrategy)/.test(name);

export default withGlobals({}, Object.getOwnPropertyNames(globalThis).filter(isStreamClass));
