//! C, with the clang of wasi-sdk or of the system. `CFLAGS` is passed on.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use anyhow::Result;

use super::{preview1, tool};
use crate::ErrorCode;

const INSTALL: &str = "On Debian or Ubuntu, run: sudo apt-get install clang-19 lld-19 libclang-rt-19-dev-wasm32 wasi-libc\n\
    Elsewhere, unpack wasi-sdk 25 or later from https://github.com/WebAssembly/wasi-sdk/releases and set WASI_SDK_PATH";

/// The stack comes first, so that it traps when it overflows, and the heap is there from the start,
/// so that a small execution never grows its memory.
const FLAGS: [&str; 3] =
    ["-O2", "-mexec-model=reactor", "-Wl,--strip-debug,--stack-first,-zstack-size=1048576,--initial-heap=524288"];

struct Compiler {
    program: PathBuf,
    target: &'static [&'static str],
}

pub(super) fn build(project: &Path, output: &Path) -> Result<()> {
    let compiler = candidates().find(|compiler| compiler.works(output));
    let compiler = compiler.ok_or_else(|| tool::missing("clang 19 or later with WASI's C library", INSTALL))?;
    let user_flags = shlex::split(&env::var("CFLAGS").unwrap_or_default());
    let user_flags = user_flags.ok_or_else(|| ErrorCode::InvalidInput.because("CFLAGS has an unclosed quote"))?;

    let mut clang = compiler.command(output);
    clang.arg("-Wall").args(sources(project, ".")?).args(sources(project, "sdk")?).args(user_flags);
    tool::run(clang.current_dir(project), INSTALL)?;
    preview1::write_component(project, fs::read(output)?, output)
}

fn candidates() -> impl Iterator<Item = Compiler> {
    let wasi_sdk = env::var_os("WASI_SDK_PATH").and_then(|path| fs::canonicalize(path).ok());
    let wasi_sdk = Compiler { program: wasi_sdk.unwrap_or("/opt/wasi-sdk".into()).join("bin/clang"), target: &[] };
    let names = ["clang".to_owned()].into_iter().chain((19..30).rev().map(|version| format!("clang-{version}")));
    let system =
        names.map(|name| Compiler { program: name.into(), target: &["--target=wasm32-wasi", "--sysroot=/usr"] });
    [wasi_sdk].into_iter().chain(system)
}

impl Compiler {
    fn command(&self, output: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.args(self.target).args(FLAGS).arg("-o").arg(output);
        command
    }

    /// Links an empty program, since the linker and each library is a package that may be missing.
    fn works(&self, output: &Path) -> bool {
        let mut command = self.command(output);
        command.args(["-include", "stdio.h", "-xc", "-"]).stdin(Stdio::null());
        command.output().is_ok_and(|probe| probe.status.success())
    }
}

/// Paths are relative to the project, since `assert` builds them into the component.
fn sources(project: &Path, folder: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(project.join(folder)).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries =
        entries.map_err(|error| ErrorCode::InvalidInput.because(format!("cannot read {folder}/: {error}")))?;
    let paths = entries.iter().map(|entry| Path::new(folder).join(entry.file_name()));
    let mut sources: Vec<_> = paths.filter(|path| path.extension() == Some("c".as_ref())).collect();
    sources.sort();
    Ok(sources)
}
