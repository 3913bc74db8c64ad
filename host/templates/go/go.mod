module step

go 1.25

require wasmstep v0.0.0

replace wasmstep => ./sdk
