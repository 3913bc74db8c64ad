//! One execution in each language, SDK included. `scripts/bench-languages` builds the steps, which decode their
//! input and encode it again.

use std::path::Path;

use serde_json::json;

use crate::bench::{Bench, json, order, percentile, report, report_time, time_step};

pub async fn run() {
    let Some(folder) = std::env::var_os("WASMSTEP_BENCH_STEPS") else {
        return report("not run", "`scripts/bench-languages` builds the steps and runs this");
    };
    for file in Path::new(&folder).read_dir().unwrap().map(|file| file.unwrap().path()) {
        let (bench, name) = (Bench::new(), file.file_stem().unwrap().display());
        let (host, step) = (bench.host(), json!({ "id": "s", "run": file, "config": { "do": "echo" } }));
        let large = json!({ "orders": Vec::from_iter((0..5000).map(|_| order())) });
        for (size, input, rounds) in [("200 B", json(&order()), 1000), ("1 MB", json(&large), 10)] {
            report_time(format!("{name}, {size}"), time_step(&bench, &host, step.clone(), &input, rounds).await);
        }
        bench.write_flow(json!([step]));
        let mut times = [(); 11].map(|()| bench.time_command(&["run", "flow.json", "--json"]));
        report_time(format!("{name}, a whole process on a warm cache"), percentile(&mut times, 50));
    }
}
