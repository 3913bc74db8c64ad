import { removeAtomics } from "../stand-ins/atomics.ts";

export { format, inspect } from "node-inspect-extracted";

removeAtomics();
