/** readable-stream falls back on a package for these, which the engine has. */
export const { AbortController, AbortSignal } = globalThis;
