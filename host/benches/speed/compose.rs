//! Wide and long compositions.

use serde_json::json;
use wasmstep::Json;

use crate::bare::BareStep;
use crate::bench::{Bench, guest, json, memory, noise, percentile, report, report_beside, report_time, succeed, time};

pub async fn foreach() {
    let step = guest("add-one-wasi.wasm");
    let execution = BareStep::load(&step).time(r#"{"n":0}"#, 50_000);
    for elements in [20_000, 200_000] {
        let bench = Bench::new();
        let host = bench.host();
        let each = json!([{ "id": "each", "foreach": "ctx.input", "do": [{ "id": "add", "run": step }] }]);
        let items = Vec::from_iter((0..elements).map(|n| format!(r#"{{"n":{n}}}"#)));
        let (workflow, input) = (bench.load(&host, each).await, Json::parse(format!("[{}]", items.join(","))).unwrap());
        bench.write("input.json", input.as_str());
        let (taken, run) = time(succeed(&host, &workflow, input)).await;
        assert!(run.result.unwrap().as_str().ends_with(&format!(r#"{{"n":{elements}}}]"#)));
        report_beside(format!("foreach over {elements} elements"), taken, execution * elements);
        report("  peak memory", format!("{} MB", memory("self", "VmHWM")));
        report_time("  reading its record with every step", time(host.get(&run.run_id).steps(true)).await.0);
        report("  peak memory with that", format!("{} MB", memory("self", "VmHWM")));
        host.shutdown().await;
        bench.time_command(&["check", "flow.json"]);
        report_time(
            "  by the command line, record and all",
            bench.time_command(&["run", "flow.json", "--input", "@input.json", "--json"]),
        );
    }
}

pub async fn rounds() {
    for (rounds, bytes) in [(10_000, 100), (100, 200_000)] {
        let bench = Bench::new();
        let host = bench.host();
        let body = json!([{ "id": "hold", "wait": {} }, { "id": "carry", "js": "return ctx.input;" }]);
        let workflow = bench.load(&host, json!([{ "id": "rounds", "max": rounds, "loop": body }])).await;
        // A first run puts the script engine in the store, which is no part of what is measured.
        host.start(&workflow, Json::empty_object()).await.unwrap();
        host.shutdown().await;
        let (before, host) = (bench.disk(), bench.host());
        host.start(&workflow, json(&json!({ "text": noise(bytes) }))).id("r").settled().await.unwrap();
        let mut times = Vec::new();
        for _ in 0..rounds {
            let (taken, run) = time(host.answer("r", Json::empty_object()).settled()).await;
            assert_eq!(run.unwrap().error, None);
            times.push(taken);
        }
        host.shutdown().await;
        let tenth = rounds / 10;
        let (first, last) = (percentile(&mut times[..tenth], 50), percentile(&mut times[9 * tenth..], 50));
        let figures =
            format!("first tenth {first:.1?}; last tenth {last:.1?}; {} KB of disk", (bench.disk() - before) / 1000);
        report(format!("resuming {rounds} rounds that carry {bytes} bytes"), figures);
    }
}
