export { default } from "assert/build/assert.js";
export { isDeepStrictEqual } from "assert/build/internal/util/comparisons.js";
