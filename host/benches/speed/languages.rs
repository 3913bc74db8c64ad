//! One execution in each language, for the components `NAME.wasm` in the folder `WASMSTEP_BENCH_STEPS`, each of
//! which returns its input.

use std::path::Path;

use serde_json::json;

use crate::bare::BareStep;
use crate::bench::{Bench, json, order, percentile, report, report_beside, report_time, time_step};

pub async fn run() {
    let Some(folder) = std::env::var_os("WASMSTEP_BENCH_STEPS") else {
        return report("not run", "`scripts/bench-languages` builds the steps and runs this");
    };
    for file in Path::new(&folder).read_dir().unwrap().map(|file| file.unwrap().path()) {
        let (bench, name) = (Bench::new(), file.file_stem().unwrap().display());
        let (host, bare, step) = (bench.host(), BareStep::load(&file), json!({ "id": "s", "run": file }));
        let large = json!({ "orders": Vec::from_iter((0..5000).map(|_| order())) });
        for (size, input, rounds) in [("200 B", json(&order()), 1000), ("1 MB", json(&large), 10)] {
            let hosted = time_step(&bench, &host, step.clone(), &input, rounds).await;
            let bare = std::thread::scope(|scope| scope.spawn(|| bare.time(input.as_str(), rounds)).join().unwrap());
            report_beside(format!("{name}, {size}"), hosted, bare);
        }
        bench.write_flow(json!([step]));
        let mut times = [(); 11].map(|()| bench.time_command(&["run", "flow.json", "--json"]));
        report_time(format!("{name}, a whole process on a warm cache"), percentile(&mut times, 50));
    }
}
