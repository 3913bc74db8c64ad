import assert from "assert/build/assert.js";

// Bundling renames the class.
Object.defineProperty(assert.AssertionError, "name", { value: "AssertionError" });

export default assert;
