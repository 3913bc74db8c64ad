import { deserialize, serialize } from "@ungap/structured-clone";

export const structuredClone = <T>(value: T): T => deserialize(serialize(value));
