// Lets the WebAssembly imports, which have no bodies, compile for editors on any platform.
