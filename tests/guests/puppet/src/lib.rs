//! A step that does what its `config.do` says, good or bad.
//!
//! JSON from the host is passed along as text, so any change to it is the host's doing.

use std::collections::BTreeMap;
use std::error::Error;
use std::hint::black_box;
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, mem, process, thread, time::Duration};

use exports::wasmstep::step::{meta, step};
use serde_json::{json, value::RawValue};
use wasmstep::step::ctx;

wit_bindgen::generate!({ path: "../../../wit", world: "described-plugin" });

const MIB: usize = 1 << 20;
static CALLS: AtomicU32 = AtomicU32::new(0);

type Outcome = Result<String, Box<dyn Error>>;

struct Config(BTreeMap<String, Box<RawValue>>);

impl Config {
    fn raw(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.get())
    }

    fn text(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.raw(key)?).ok()
    }

    fn number(&self, key: &str) -> Option<usize> {
        self.raw(key)?.parse().ok()
    }
}

struct Puppet;

impl meta::Guest for Puppet {
    fn describe() -> String {
        json!({ "description": "Does what config.do says" }).to_string()
    }
}

impl step::Guest for Puppet {
    fn execute(input: String) -> Result<String, step::Failure> {
        eprintln!("ran {}", ctx::info().step_id);
        let config = Config(serde_json::from_str(&ctx::config()).expect("config is an object"));
        act(&config, input).map_err(|error| step::Failure {
            message: error.to_string(),
            permanent: config.raw("permanent") == Some("true"),
        })
    }
}

fn act(config: &Config, input: String) -> Outcome {
    let n = config.number("n");
    let path = || config.text("path").ok_or("config.path is missing");
    let sleep = || thread::sleep(Duration::from_millis(config.number("ms").unwrap_or(0) as u64));
    Ok(match config.text("do").ok_or("config.do is missing")?.as_str() {
        "echo" => input,
        "value" => config.raw("value").unwrap_or("null").into(),
        "report" => report(config, &input),
        "count" => json!({ "calls": CALLS.fetch_add(1, Ordering::Relaxed) + 1 }).to_string(),
        "suspend-once" if ctx::resume_data().is_some() => report(config, &input),
        "suspend" | "suspend-once" => suspend(config.raw("value")),
        "fail" if n.is_some_and(|n| ctx::info().attempt as usize >= n) => report(config, &input),
        "fail" => return Err("told to fail".into()),
        "sleep" => {
            sleep();
            input
        }

        "env" => json!({ "env": env::vars().collect::<BTreeMap<_, _>>() }).to_string(),
        "read" => json!({ "text": fs::read_to_string(path()?)? }).to_string(),
        "write" => {
            let mut file = fs::File::options().create(true).append(true).open(path()?)?;
            let line = report(config, &input).replace('\n', " ") + "\n";
            file.write_all(line.as_bytes())?;
            sleep();
            line
        }

        "big" => {
            let size = n.unwrap_or(1) * MIB;
            let mut text = vec![b'x'; size];
            (text[0], text[size - 1]) = (b'"', b'"');
            String::from_utf8(text)?
        }
        "not-json" => "{not json".into(),
        "nest" => "[".repeat(n.unwrap_or(1)) + &"]".repeat(n.unwrap_or(1)),
        "lone-surrogate" => r#"{"text":"\ud800"}"#.into(),
        "suspend-not-json" => suspend(Some("{not json")),

        "panic" => panic!("told to panic"),
        "exit" => process::exit(0),
        "recurse" => recurse(0).to_string(),
        "spin" => forever(|| black_box(())),
        "allocate" => forever(|| mem::forget(black_box(vec![1u8; MIB]))),
        "print" => forever(|| println!("{:x<1000}", "")),
        "print-one-line" => {
            let chunk = "x".repeat(4096);
            forever(|| eprint!("{chunk}"))
        }
        "random" => {
            let bytes = (n.unwrap_or(64) * MIB) as u64;
            forever(|| drop(black_box(wasip2::random::random::get_random_bytes(bytes))))
        }
        "pollables" => forever(|| mem::forget(wasip2::clocks::monotonic_clock::subscribe_duration(1 << 50))),
        other => return Err(format!("unknown config.do: {other}").into()),
    })
}

/// Everything that the host tells a step. `resumeData` and `result` are left out when absent.
fn report(config: &Config, input: &str) -> String {
    let info = ctx::info();
    let fields = [
        ("runId", Some(json!(info.run_id).to_string())),
        ("workflowId", Some(json!(info.workflow_id).to_string())),
        ("stepId", Some(json!(info.step_id).to_string())),
        ("attempt", Some(info.attempt.to_string())),
        ("idempotencyKey", Some(json!(info.idempotency_key).to_string())),
        ("input", Some(input.into())),
        ("inputData", Some(ctx::input_data())),
        ("resumeData", ctx::resume_data()),
        ("result", config.text("id").and_then(|id| ctx::get_step_result(&id))),
    ];
    let present = fields.into_iter().filter_map(|(key, value)| Some(format!("\"{key}\":{}", value?)));
    format!("{{{}}}", present.collect::<Vec<_>>().join(","))
}

fn suspend(payload: Option<&str>) -> String {
    ctx::suspend(payload);
    eprintln!("suspend returned");
    json!({ "suspendReturned": true }).to_string()
}

fn recurse(depth: u32) -> u32 {
    black_box(recurse as fn(u32) -> u32)(depth + 1) ^ depth
}

fn forever(mut action: impl FnMut()) -> ! {
    loop {
        action();
    }
}

export!(Puppet);
