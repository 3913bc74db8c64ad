//! The `wasmstep` command.

fn main() -> std::process::ExitCode {
    wasmstep::compile_child()
}
