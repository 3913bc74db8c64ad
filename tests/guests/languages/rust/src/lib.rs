use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use wasmstep_sdk::{Error, Result, Step, ctx, http};

wasmstep_sdk::export!(Step::new(act).config::<Config>());

type Json = Box<RawValue>;

#[derive(Deserialize, JsonSchema)]
struct Config {
    r#do: String,
    #[serde(default)]
    permanent: bool,
    #[serde(default)]
    url: String,
}

#[derive(Deserialize)]
struct Data {
    text: String,
    #[serde(default)]
    numbers: Vec<i64>,
}

fn act(input: Json) -> Result<Json> {
    let config: Config = ctx::config()?;
    let data = || serde_json::from_str::<Data>(input.get());
    let output = match config.r#do.as_str() {
        "echo" => return Ok(input),
        "measure" => {
            let Data { text, numbers } = data()?;
            json!({ "bytes": text.len(), "text": text, "sum": numbers.iter().sum::<i64>() })
        }
        "ask" if ctx::resume_data::<Value>()?.is_none() => {
            print!("asking");
            ctx::suspend(&input)
        }
        "fail" if ctx::info().attempt == 1 => {
            ctx::retry_after(Duration::from_millis(300));
            ctx::emit(&["é"]);
            return Err(if config.permanent {
                Error::permanent("told to fail ✗")
            } else {
                "told to fail ✗".into()
            });
        }
        "panic" => panic!("told to panic"),
        "random" => RandomState::new().hash_one(()).into(),
        "fetch" => {
            let reply = http::send(http::Request::post(config.url).header("x-request", "ping").body(data()?.text)?)?;
            let header = reply.headers()["x-reply"].to_str()?;
            json!({ "status": reply.status().as_u16(), "header": header, "body": str::from_utf8(reply.body())? })
        }
        _ => report(&input)?,
    };
    Ok(to_raw_value(&output)?)
}

fn report(input: &Json) -> Result<Value> {
    let info = ctx::info();
    Ok(json!({
        "runId": info.run_id,
        "workflowId": info.workflow_id,
        "stepId": info.step_id,
        "attempt": info.attempt,
        "idempotencyKey": info.idempotency_key,
        "input": input,
        "inputData": ctx::input_data::<Value>()?,
        "resumeData": ctx::resume_data::<Value>()?,
        "suspendPayload": ctx::suspend_payload::<Value>()?,
        "result": ctx::get_step_result::<Value>("first")?,
    }))
}
