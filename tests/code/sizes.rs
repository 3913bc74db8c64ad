//! How much a run of code stores.

use serde_json::{Value, json};
use wasmstep::{Json, MemoryStore, Source, Status, Store};

use super::function;
use crate::support::host;
use crate::support::site::{Site, reply};

#[derive(Debug)]
struct Stored {
    /// What is read to go on.
    state: usize,
    /// That with the history and the recording.
    all: usize,
    payload: Value,
}

/// Runs code until it waits at `end`, answering each wait before that.
async fn stored(settings: Value, body: &str) -> Stored {
    let store = MemoryStore::new();
    let host = host(store.connect()).build();
    let source = Source::memory("flow.js", format!("export const workflow = {settings};\n{}", function(body)));
    let workflow = host.load(source).await.unwrap();
    let mut run = host.start(&workflow, Json::empty_object()).id("r").settled().await.unwrap();
    while run.suspended_step.as_deref() != Some("end") {
        assert_eq!(run.status, Status::Suspended, "{:?}", run.error);
        run = host.answer("r", Json::empty_object()).settled().await.unwrap();
    }
    let segments = store.read("r", 0).await.unwrap().unwrap().segments;
    let chunks = store.chunks("r", &store.chunks_of("r").await.unwrap()).await.unwrap();
    let pages = store.pages("r", 0..u64::MAX, usize::MAX).await.unwrap();
    let state = segments.iter().map(|bytes| bytes.len()).sum();
    let rest: usize = chunks.iter().chain(pages.iter().map(|(_, page)| page)).map(|bytes| bytes.len()).sum();
    let stored = Stored { state, all: state + rest, payload: json!(run.suspend_payload) };
    println!("{stored:?}");
    stored
}

fn count(name: &str, usual: usize) -> usize {
    std::env::var(name).map_or(usual, |count| count.parse().unwrap())
}

#[tokio::test]
async fn a_waiting_run_is_small() {
    // Computing for long has its heap saved.
    for work in ["", "for (const end = Date.now() + 20; Date.now() < end; );"] {
        let body = format!(r#"const order = await step.do("a", () => ({{ id: 1 }})); {work} await step.wait("end")"#);
        assert!(stored(json!({ "id": "flow" }), &body).await.all < 10_000);
    }
}

#[tokio::test]
async fn the_state_does_not_grow_with_the_steps() {
    let after = async |steps| {
        // The steps are written while it computes, so that little is left for the last write.
        let body = format!(
            "for (let n = 0; n < {steps}; n++) await step.do(`row ${{n}}`, () => n);
            for (const end = Date.now() + 100; Date.now() < end; );
            await step.wait('end')"
        );
        stored(json!({ "id": "flow" }), &body).await.state
    };
    assert!(after(count("WASMSTEP_STEPS", 5000)).await < after(200).await + 2000);
}

#[tokio::test]
async fn an_agent_stores_less_than_ten_times_its_history() {
    let model = Site::new(|_| reply(200, &[], json!({ "text": hex::encode(rand::random::<[u8; 250]>()) }).to_string()));
    let (url, rounds) = (&model.url, count("WASMSTEP_ROUNDS", 200));
    let body = format!(
        r#"const history = [];
        for (let round = 0; round < {rounds}; round++) {{
          const reply = await fetch("{url}", {{ method: "POST", body: JSON.stringify(history) }});
          history.push(await reply.json(), await step.do("tool", () => crypto.randomUUID()));
          await step.wait("turn");
        }}
        await step.wait("end", {{ payload: JSON.stringify(history).length }});"#
    );
    let stored = stored(json!({ "id": "flow", "allow": { "http": [url] } }), &body).await;
    assert!((stored.all as u64) < 10 * stored.payload.as_u64().unwrap());
}
