module wasmstep

go 1.25
