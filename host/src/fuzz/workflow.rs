//! Workflow files, starting from those in the manual.

use std::fs;

use super::{cases, mutated, played};
use crate::workflow::load_source;
use crate::{ErrorCode, Source};

fn samples() -> Vec<String> {
    let read = |path: &str| fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut samples = vec![read("tests/released/workflow.yaml"), read("tests/files/access.yaml")];
    for page in ["workflows", "http", "llm", "sandbox", "triggers"].map(|page| read(&format!("docs/{page}.md"))) {
        let blocks = page.split("```yaml").skip(1).filter_map(|rest| rest.split_once('\n')?.1.split("```").next());
        samples.extend(blocks.map(String::from));
    }
    samples
}

#[test]
fn a_workflow_file_runs_or_is_refused_in_plain_text() {
    let samples = samples();
    cases(500, |random| {
        let text = mutated(random, &samples);
        // Without a base, a source reads no disk and no registry.
        let source = Source::memory("flows/flow.yaml", text.clone())
            .with_file("flows/nested.yaml", "{ id: nested, steps: [{ id: inner, wait: {} }] }")
            .with_file("guests/puppet.wasm", "")
            .with_file("guests/add-one.wasm", "");
        match load_source(&source) {
            Ok(workflow) => {
                assert!(!workflow.outline().mermaid().is_empty() && workflow.diff(Some(&workflow)).is_empty());
                played(random, workflow.plan());
                true
            }
            Err(error) => {
                assert_eq!(error.code, ErrorCode::InvalidWorkflow, "{text}");
                assert!(error.message.contains(".yaml"), "{error} names no file in {text:?}");
                assert!(!error.message.contains(|c: char| c.is_control() && c != '\n'), "{:?}", error.message);
                false
            }
        }
    });
}
