//! Script steps, each execution in a fresh instance.

use std::time::Duration;

use serde_json::json;

use crate::bench::{Bench, json, noise, order, report_beside, report_time, succeed, time_step};

pub async fn run() {
    let bench = Bench::new();
    let (host, input) = (bench.host(), json(&order()));
    let small = json!({ "id": "s", "js": "return { ...ctx.input, n: ctx.input.n + 1 };" });
    report_time("a small script", time_step(&bench, &host, small, &input, 10_000).await);

    bench.write("library.js", library(200_000));
    bench.write("step.js", "import { rules } from './library.js';\nexport default async (ctx) => rules[7](ctx.input);");
    let large = json!({ "id": "s", "run": "./step.js" });
    report_time("a script with 200 KB of imports", time_step(&bench, &host, large, &input, 1000).await);

    let input = json(&json!({ "orders": Vec::from_iter((0..50_000).map(|_| order())) }));
    let parse =
        "const text = JSON.stringify(ctx.input), began = Date.now(); JSON.parse(text); return Date.now() - began;";
    let workflow = bench.load(&host, json!([{ "id": "s", "js": parse }])).await;
    let parsing = Duration::from_millis(succeed(&host, &workflow, input.clone()).await.result.unwrap().to().unwrap());
    let read = json!({ "id": "s", "js": "if (ctx.input.orders.length !== 50000) throw new Error('cut short');" });
    report_beside(
        "a 10 MB input, beside the engine's JSON.parse",
        time_step(&bench, &host, read, &input, 4).await,
        parsing,
    );
}

/// A module of about that size, in which every function differs and none can be left out.
fn library(bytes: usize) -> String {
    let mut text = String::from("export const rules = [];\n");
    while text.len() < bytes {
        let (name, limit) = (noise(10), text.len());
        text += &format!(
            "rules.push(function rule{name}(order) {{\n  const total = order.items.reduce((sum, item) => sum + item.qty, 0);\n  \
             if (total > {limit}) throw new Error('{name} allows at most {limit}');\n  return {{ ...order, rule: '{name}' }};\n}});\n"
        );
    }
    text
}
