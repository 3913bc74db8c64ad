//! What the sandbox does that only a whole process shows: the compiler's child, the cache, and the system's limits.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;

use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::{Value, json};

use crate::support::{DONE, Project, Reply, guest, puppet};

fn file(name: &str) -> Value {
    json!([{ "id": "s", "run": guest(name), "limits": { "time": "1s" } }])
}

fn run_under(project: &Project, resource: Resource, limit: u64, steps: Value) -> Reply {
    project.write("flow.json", json!({ "id": "flow", "steps": steps }).to_string());
    let mut command = project.command(&["run", "flow.json", "--json"]);
    let limit = Rlimit { current: Some(limit), maximum: Some(limit) };
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(move || Ok(setrlimit(resource, limit)?)) };
    command.output().unwrap().into()
}

#[test]
fn loading_and_starting_are_under_limits_too() {
    let message = Project::new().run(file("bad/describe-spins.wasm"), json!({})).refused("invalid_workflow");
    assert!(message.contains("describing itself"), "{message}");
    Project::new().run(file("bad/start-spins.wasm"), json!({})).failed("timeout");
}

/// Only Linux reports the compiler's memory.
#[cfg(target_os = "linux")]
#[test]
fn a_file_that_takes_too_much_to_compile_is_refused() {
    let message = Project::new().run(file("bad/hard-to-compile.wasm"), json!({})).refused("invalid_workflow");
    assert!(message.contains("it takes more than"), "{message}");
}

/// This test program has no `main` of its own, so nothing in it helps.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_library_compiles_under_the_same_caps_unasked() {
    let project = Project::new();
    project.write("flow.json", json!({ "id": "flow", "steps": file("bad/hard-to-compile.wasm") }).to_string());
    let host = crate::support::host(wasmstep::MemoryStore::new()).build();
    let refusal = host.load(wasmstep::Source::file(project.path("flow.json"))).await.unwrap_err();
    assert!(refusal.message.contains("it takes more than"), "{refusal}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_cache_on_a_noexec_mount_is_used() {
    let in_own_mounts = || {
        let mut unshare = std::process::Command::new("unshare");
        unshare.args(["--map-root-user", "--mount"]);
        unshare
    };
    if !in_own_mounts().arg("true").status().is_ok_and(|status| status.success()) {
        return eprintln!("skipped: this machine allows no user namespaces");
    }
    let project = Project::new();
    project.write("flow.json", json!({ "id": "flow", "steps": file("empty-object.wat") }).to_string());
    // An entry that is made again is a new file.
    let script = r#"mkdir cache; mount -t tmpfs -o noexec none cache
        for _ in 1 2; do "$0" run flow.json --db :memory: >&2; echo $(ls -i cache/wasmstep/compiled); done"#;
    let mut command = in_own_mounts();
    command.args(["sh", "-ec", script, crate::support::BINARY]).current_dir(project.path("."));
    let ran = Reply::from(command.env("XDG_CACHE_HOME", project.path("cache")).output().unwrap());
    assert!(matches!(Vec::from_iter(ran.stdout.lines())[..], [first, second] if first == second), "{ran:?}");
}

#[test]
fn a_text_component_may_be_saved_with_a_bom_and_crlf() {
    let (project, text) = (Project::new(), fs::read_to_string(guest("empty-object.wat")).unwrap());
    project.write("step.wat", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(project.run(json!([{ "id": "s", "run": "step.wat" }]), json!({})).json(DONE)["result"], json!({}));
}

#[test]
fn the_cache_is_private_and_never_needed() {
    let mut project = Project::new();
    let (home, not_a_folder) = (project.path("cache"), project.path("flow.json"));
    project.env("WASMSTEP_DB", ":memory:").env("XDG_CACHE_HOME", home.display());
    project.run(file("empty-object.wat"), json!({})).json(DONE);
    let folder = home.join("wasmstep/compiled");
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    for entry in fs::read_dir(folder).unwrap() {
        fs::write(entry.unwrap().path(), "damaged").unwrap();
    }
    project.run(file("empty-object.wat"), json!({})).json(DONE);
    project.env("XDG_CACHE_HOME", not_a_folder.display()).run(file("empty-object.wat"), json!({})).json(DONE);
}

#[cfg(target_os = "linux")]
#[test]
fn steps_run_where_the_pool_cannot_be_mapped() {
    let steps = json!([puppet("s", json!({ "do": "big", "n": 4 }))]);
    run_under(&Project::new(), Resource::As, 16 << 30, steps).json(DONE);
}

#[test]
fn more_components_run_than_there_are_descriptors() {
    let (project, text) = (Project::new(), fs::read_to_string(guest("empty-object.wat")).unwrap());
    let step = |n| {
        project.write(&format!("{n}.wat"), format!("{text};; {n}"));
        json!({ "id": format!("s{n}"), "run": format!("{n}.wat") })
    };
    run_under(&project, Resource::Nofile, 256, (0..300).map(step).collect()).json(DONE);
}

#[test]
fn a_step_has_only_the_variables_that_it_was_given() {
    let mut granted = puppet("granted", json!({ "do": "env" }));
    granted["allow"] = json!({ "env": { "REGION": "eu" } });
    let run = Project::new().run(json!([granted, puppet("plain", json!({ "do": "env" }))]), json!({})).json(DONE);
    assert_eq!(run["steps"]["granted"]["output"], json!({ "env": { "REGION": "eu" } }));
    assert_eq!(run["result"], json!({ "env": {} }));
}

#[test]
fn a_folder_grant_has_no_way_out_and_is_read_only_unless_it_says_so() {
    let mut project = Project::new();
    project.env("WASMSTEP_DB", ":memory:").write("data/inside", "in").write("outside", "out");
    symlink("../outside", project.path("data/link")).unwrap();
    let run = |action: &str, path: &str, write: bool| {
        let mut step = puppet("s", json!({ "do": action, "path": path }));
        step["allow"] = json!({ "files": [{ "host": "data", "guest": "/data", "write": write }] });
        project.run(json!([step]), json!({}))
    };
    assert_eq!(run("read", "/data/inside", false).json(DONE)["result"]["text"], "in");
    run("write", "/data/inside", false).failed("step_failed");
    run("write", "/data/new", true).json(DONE);
    for path in ["/data/../outside", "/data/link", project.path("outside").to_str().unwrap()] {
        run("read", path, true).failed("step_failed");
        run("write", path, true).failed("step_failed");
    }
    assert_eq!(["data/inside", "outside"].map(|name| fs::read_to_string(project.path(name)).unwrap()), ["in", "out"]);
}

#[test]
fn a_writable_folder_grows_no_further_than_its_limit() {
    let mut project = Project::new();
    project.env("WASMSTEP_DB", ":memory:").write("data/notes", "");
    let append = |limits: Value| {
        let mut step = puppet("s", json!({ "do": "write", "path": "/data/notes" }));
        step["allow"] = json!({ "files": [{ "host": "data", "guest": "/data", "write": true }] });
        step["limits"] = limits;
        // The step writes its input twice.
        project.run(json!([step]), json!("x".repeat(10 << 10)))
    };
    let notes = fs::File::options().write(true).open(project.path("data/notes")).unwrap();
    append(json!({ "disk": "32KiB" })).json(DONE);
    assert!(append(json!({ "disk": "32KiB" })).failed("trap").contains("more than 32.0 KiB"));
    assert!(notes.metadata().unwrap().len() <= 32 << 10);

    notes.set_len(1 << 30).unwrap();
    assert!(append(json!({})).failed("trap").contains("raise `limits.disk`"));
    append(json!({ "disk": "2GiB" })).json(DONE);
}

#[test]
fn a_step_with_too_many_resources_is_told_the_cause_and_the_remedy() {
    let message = Project::new().run(json!([puppet("a", json!({ "do": "pollables" }))]), json!({})).failed("trap");
    assert!(message.contains("4096 WASI resources open") && message.contains("have fewer under way"), "{message}");
}

#[test]
fn an_endless_log_is_cut_at_its_limit() {
    for action in ["print", "print-one-line"] {
        let mut step = puppet("s", json!({ "do": action }));
        step["limits"] = json!({ "time": "2s", "log": "8KiB" });
        let ran = Project::new().run(json!([step]), json!({}));
        ran.failed("timeout");
        assert!(ran.stderr.contains("ran s") && ran.stderr.contains("`limits.log`") && ran.stderr.len() < 16 << 10);
    }
}
