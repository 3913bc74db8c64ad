//! Whole `wasmstep run` processes.

use serde_json::json;

use crate::bench::{Bench, add_ones, percentile, report_time};

const RUN: &[&str] = &["run", "flow.json", "--input", r#"{"n":0}"#, "--json"];

pub async fn run() {
    let bench = Bench::new();
    bench.write_flow(add_ones(5));
    report_time("five steps, cold cache", bench.time_command(RUN));
    let warm = |bench: &Bench| percentile(&mut [(); 51].map(|()| bench.time_command(RUN)), 50);
    report_time("five steps, warm cache", warm(&bench));

    let bench = Bench::new();
    bench.write_flow(json!([{ "id": "add", "run": "./add.ts" }]));
    let edit_and_run = |step: usize| {
        let script =
            format!("export default async (ctx: {{ input: {{ n: number }} }}) => ({{ n: ctx.input.n + {step} }});");
        bench.write("add.ts", script);
        bench.time_command(RUN)
    };
    report_time("a TypeScript step, cold cache", edit_and_run(0));
    report_time("a TypeScript step, just edited", percentile(&mut Vec::from_iter((1..22).map(edit_and_run)), 50));
    report_time("a TypeScript step, warm cache", warm(&bench));
}
