// For jco's bundler: the host supplies `wasmstep:` imports, and the engine knows current JavaScript.
export default { external: [/^wasmstep:/], transform: { target: "esnext" } };
