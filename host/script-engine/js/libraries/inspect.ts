import { removeAtomics } from "../stand-ins/atomics.ts";

export { format, formatWithOptions, inspect, stripVTControlCharacters } from "node-inspect-extracted";

removeAtomics();
