//! Workflows built in Rust: what they do when run, and the chains that must not compile.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wasmstep::builder::{Answered, Branch, Builder, Failed, Message, Node, Notice, Part, Step, Takes, Wait};
use wasmstep::{ErrorCode, FailureCode, Host, Json, MemoryStore, Native, Run, SqliteStore, Status, StepError};

use crate::support::{self, guest, repository};

fn host() -> Host {
    support::host(MemoryStore::new()).build()
}

fn json(value: Value) -> Json {
    Json::from_value(&value).unwrap()
}

fn pure<I: DeserializeOwned + 'static, O: Serialize + Send + 'static>(id: &str, step: fn(I) -> O) -> Step<I, O> {
    Step::native(id, move |input, _| std::future::ready(Ok(step(input))))
}

async fn run(part: impl Part<In: JsonSchema>, input: Value) -> Run {
    let host = host();
    let workflow = part.chain().load("flow", &host).await.unwrap_or_else(|error| panic!("{error}"));
    host.start(&workflow, json(input)).settled().await.unwrap()
}

async fn result(part: impl Part<In: JsonSchema>, input: Value) -> Value {
    let run = run(part, input).await;
    run.result.unwrap_or_else(|| panic!("{:?}", run.error)).to().unwrap()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Count {
    n: u64,
}

#[tokio::test]
async fn each_step_gets_exactly_what_its_type_promises() {
    #[derive(Serialize, Deserialize)]
    enum Mood {
        Calm,
    }
    let chain = pure("map", |_: Count| BTreeMap::from([("k".to_owned(), u64::MAX)]))
        .then(pure("nothing", |map: BTreeMap<String, u64>| (map.len() != 1 || map["k"] != u64::MAX).then_some(1)))
        .then(pure("variant", |none: Option<u8>| none.map_or(Some(Mood::Calm), |_| None)))
        .then(pure("unit", |mood: Option<Mood>| assert!(mood.is_some())))
        .then(pure("text", |(): ()| "plain".to_owned()))
        .then(pure("same", |text: String| text + "!"));
    assert_eq!(result(chain, json!({ "n": 1 })).await, "plain!");
}

#[tokio::test]
async fn text_feeds_a_step_that_takes_a_message() {
    #[derive(Deserialize)]
    struct Question {
        message: String,
    }
    impl Takes<String> for Question {}
    let inner = pure("a", |text: Message| text.message + " b").then(pure("b", |text: Question| text.message + " c"));
    let chain = pure("a", |_: Count| "a".to_owned()).then(inner.workflow("inner"));
    assert_eq!(result(chain, json!({ "n": 1, "message": "stale" })).await, "a b c");
}

#[tokio::test]
async fn a_chain_has_any_number_of_steps() {
    let add = |index: u32| pure(&format!("s{index}"), |n: u32| n + 1);
    assert_eq!(result((1..300).fold(add(0).chain(), |chain, index| chain.then(add(index))), json!(0)).await, 300);
}

#[tokio::test]
async fn sandboxed_steps_are_held_to_their_declared_types() {
    let component = Step::<Count, Count>::run("add", "add.wasm", std::fs::read(guest("add-one.wasm")).unwrap());
    let script = |body| component.clone().then(Step::<Count, Vec<u64>>::js("list", body));
    assert_eq!(result(script("return [ctx.input.n]"), json!({ "n": 1 })).await, json!([2]));
    assert_eq!(run(script("return 'two'"), json!({ "n": 1 })).await.error.unwrap().code, FailureCode::InvalidOutput);
}

#[tokio::test]
async fn parts_compose_around_values_that_a_hand_off_would_change() {
    let grow = Step::repeat("grow", 5, pure("more", |text: String| text + "o"), |text| text.len() >= 3);
    let sort = Branch::new("sort")
        .when(|text: &String| text.is_empty(), pure("none", |_: String| None))
        .when(|text| text.len() < 3, grow.then(pure("some", Some::<String>)))
        .otherwise(Step::sleep("pause", Duration::from_millis(1)).then(pure("keep", Some::<String>)));
    let both = Step::parallel("both", sort, pure("size", |text: String| text.len()));
    let each = Step::foreach("each", both).set("concurrency", 2);
    assert_eq!(result(each, json!(["", "n", "long"])).await, json!([[null, 0], ["noo", 1], ["long", 4]]));

    let endless = Step::repeat("endless", 2, pure("same", |n: u8| n), |_| false);
    assert_eq!(run(endless, json!(1)).await.error.unwrap().code, FailureCode::LoopExhausted);
}

#[tokio::test]
async fn failures_are_mended_and_undone() {
    let undone = Arc::new(Mutex::new(Vec::new()));
    let log = undone.clone();
    let undo = Step::native("release", move |text: String, _| {
        log.lock().unwrap().push(text);
        std::future::ready(Ok(()))
    });
    let fail = |id| Step::native(id, |_: String, _| async { Err::<String, _>(StepError::new("sold out")) });
    let mend = pure("mend", |Failed { error, input }: Failed<String>| format!("{input}: {}", error.message));
    let chain = pure("name", |_: Count| "tea".to_owned()).then(fail("buy").on_error(mend)).workflow("order");
    assert_eq!(run(chain.undo(undo).then(fail("ship")), json!({ "n": 1 })).await.status, Status::Failed);
    assert_eq!(*undone.lock().unwrap(), ["tea: sold out"]);
}

#[tokio::test]
async fn a_wait_outlives_its_host_and_takes_only_its_type() {
    let project = support::Project::new();
    let open = async || {
        let host = support::host(SqliteStore::open(project.path("state.db")).unwrap()).build();
        let chain = pure("quote", |count: Count| format!("{} EUR", count.n))
            .then(Wait::<String, bool>::new("ask").notify(pure("tell", |notice: Notice<String>| notice.payload)))
            .then(pure("pay", |Answered { input, answer }: Answered<String, bool>| (input, answer)));
        (chain.load("flow", &host).await.unwrap(), host)
    };
    let (workflow, host) = open().await;
    assert_eq!(host.start(&workflow, json(json!({ "n": "4" }))).await.unwrap_err().code, ErrorCode::InvalidInput);
    let run = host.start(&workflow, json(json!({ "n": 4 }))).id("r").settled().await.unwrap();
    assert_eq!(run.suspend_payload, Some(json(json!("4 EUR"))));
    host.shutdown().await;

    let (again, host) = open().await;
    assert_eq!(again.version(), workflow.version());
    assert_eq!(host.answer("r", json(json!({}))).await.unwrap_err().code, ErrorCode::InvalidAnswer);
    let run = host.answer("r", json(json!(false))).settled().await.unwrap();
    assert_eq!(run.result, Some(json(json!(["4 EUR", false]))));
}

#[tokio::test]
async fn the_untyped_builder_keeps_a_files_rules() {
    let host = host();
    let constant =
        |id: &str, value: Value| Node::native(id, Native::new(move |_: Json, _| std::future::ready(Ok(value.clone()))));
    let script =
        Node::run("echo", "echo.js", "import { k } from './k.js'; export default (ctx) => [ctx.input, ctx.config, k]")
            .with_file("k.js", "export const k = 7")
            .set("config", json!({ "a": 1 }))
            .set("config.b", 2);
    let route = Node::new("route").when("ctx.input.no", [constant("never", json!(0))]).when("ctx.input.x", [script]);
    let workflow = Builder::new("flow").step(constant("a", json!({ "x": 1 }))).step(route).load(&host).await.unwrap();
    let run = host.start(&workflow, json(json!({ "top": 0 }))).settled().await.unwrap();
    assert_eq!(run.result.unwrap().as_str(), r#"[{"top":0,"x":1},{"a":1,"b":2},7]"#);

    let misspelt = Builder::new("flow").step(constant("a", json!({})).set("retry.attemps", 2));
    assert!(misspelt.load(&host).await.unwrap_err().message.contains("did you mean `attempts`?"));
    let again = host.start(&workflow, json(json!({ "top": 0 }))).settled().await.unwrap();
    assert_eq!(again.status, Status::Success, "a refused load replaced a closure");
    assert!(again.result.is_some_and(|result| result.as_str().contains("\"x\":1")));
}

/// The errors from checking `builder/chains.rs` against the library that these tests were built with.
fn compile(case: &str) -> String {
    let libraries = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let files = libraries.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let is_ours = |name: &str| name.starts_with("libwasmstep-") && name.ends_with(".rlib");
    let ours = files.filter(|path| is_ours(&path.file_name().unwrap().to_string_lossy()));
    let library = ours.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap();
    let scratch = tempfile::tempdir().unwrap();
    let output = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "--cap-lints=allow", "--cfg", case])
        .arg(format!("--extern=wasmstep={}", library.display()))
        .arg(format!("-Ldependency={}", libraries.display()))
        .arg(format!("--out-dir={}", scratch.path().display()))
        .arg(repository("tests/builder/chains.rs"))
        .output()
        .unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.success(), errors.is_empty(), "{errors}");
    errors
}

#[test]
fn chains_whose_types_do_not_line_up_do_not_compile() {
    assert_eq!(compile("sound"), "");
    for (case, takes, gives) in [
        ("ticket_into_refund", "Refund", "Ticket"),
        ("text_into_ticket", "Ticket", "String"),
        ("fourth_step", "Message", "Refund"),
        ("nested", "Refund", "Ticket"),
    ] {
        let errors = compile(case).replace("wasmstep::builder::", "").replace("std::string::", "");
        let expected = format!("error[E0277]: this step takes `{takes}`, but the step before it gives `{gives}`\n");
        assert!(errors.starts_with(&expected) && errors.contains("1 previous error"), "{case}: {errors}");
    }
}
