//! Steps' requests to a server on loopback.

use std::time::Duration;

use serde_json::json;
use wasmstep::Json;

use crate::bench::{
    Bench, add_ones, client, closed_loop, json, order, percentile, report, report_time, site, succeed, time, time_step,
};
use crate::chain::syncs;

const REQUESTS: u32 = 1000;

pub async fn run() {
    let url = site().await;
    let (client, quick) = (client(), format!("{url}/quick"));
    let bare = move || {
        let request = client.get(&quick).send();
        async { assert_eq!(request.await.unwrap().text().await.unwrap(), "{}") }
    };
    report_time(
        "a request by the bare client",
        percentile(&mut closed_loop(1, Duration::from_secs(1), bare).await, 50),
    );

    let bench = Bench::new();
    let host = bench.host();
    let fetch = |path| json!({ "id": "s", "js": format!("await (await fetch('{url}/{path}')).text();"), "allow": { "http": [url] } });
    host.register("nothing", wasmstep::Native::new(|_: Json, _| async { Ok(()) }));
    let nothing = Json::empty_object();
    let (sync, before) =
        (time_step(&bench, &host, json!({ "id": "s", "native": "nothing" }), &nothing, REQUESTS).await, syncs());
    report_time(
        "a script step that makes that request",
        time_step(&bench, &host, fetch("quick"), &nothing, REQUESTS).await,
    );
    report("  syncs a request", format!("{:.2}", (syncs() - before) as f64 / f64::from(5 * REQUESTS)));
    report_time("  of which one sync", sync);
    report_time(
        "  and a script step",
        time_step(&bench, &host, json!({ "id": "s", "js": "return;" }), &nothing, REQUESTS).await,
    );

    if let Some(steps) = std::env::var_os("WASMSTEP_BENCH_STEPS") {
        let (file, text) = (std::path::Path::new(&steps).join("rust.wasm"), json(&json!({ "text": "" })));
        for action in ["fetch", "echo"] {
            let config = json!({ "do": action, "url": format!("{url}/quick") });
            let step = json!({ "id": "s", "run": file, "with": "ctx.inputData", "config": config, "allow": { "http": [url] } });
            report_time(format!("a Rust step: {action}"), time_step(&bench, &host, step, &text, REQUESTS).await);
        }
    }

    let (chain, input, caller) = (bench.load(&host, add_ones(5)).await, json(&order()), host.clone());
    let other = move || {
        let (host, chain, input) = (caller.clone(), chain.clone(), input.clone());
        async move { drop(succeed(&host, &chain, input).await) }
    };
    let measure = async |what| {
        let mut times = closed_loop(1, Duration::from_secs(2), other.clone()).await;
        report(what, format!("p50 {:.1?}; p99 {:.1?}", percentile(&mut times, 50), percentile(&mut times, 99)));
    };
    measure("five steps, alone").await;
    let waiting = bench.load(&host, json!([fetch("slow")])).await;
    let crowd = futures::future::join_all((0..1000).map(|_| succeed(&host, &waiting, nothing.clone())));
    let ((taken, _), ()) = tokio::join!(time(crowd), async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        measure("five steps, beside 1,000 steps that wait 6 s for a reply").await;
    });
    report_time("  all 1,000 have ended after", taken);
}
