//! What is said about faulty workflow files. Each in `tests/files` has its message beside it; `BLESS=1` rewrites them.

use std::fs;

use wasmstep::{ErrorCode, MemoryStore, Source};

use crate::support::{self, repository};

async fn refusal(source: Source) -> String {
    let error = support::host(MemoryStore::new()).build().load(source).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::InvalidWorkflow);
    error.message
}

#[tokio::test]
async fn every_problem_is_told_at_once_and_in_its_place() {
    let folder = repository("tests/files");
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let faulty: Vec<_> = paths.filter(|path| path.extension().is_some_and(|extension| extension != "txt")).collect();
    assert!(!faulty.is_empty());
    for path in faulty {
        let message = refusal(Source::file(&path)).await.replace(&format!("{}/", folder.display()), "") + "\n";
        if std::env::var_os("BLESS").is_some() {
            fs::write(path.with_extension("txt"), &message).unwrap();
        }
        assert!(message == fs::read_to_string(path.with_extension("txt")).unwrap(), "{path:?} now gives:\n{message}");
    }
}

#[tokio::test]
async fn what_is_no_workflow_file_is_named_as_such() {
    let utf16: Vec<u8> = "\u{feff}id: flow".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (source, cause) in [
        (Source::file(repository("tests/files/absent.yaml")), "there is no such file"),
        (Source::file(repository("tests/files")), "it is a folder"),
        (Source::file("."), "it is a folder"),
        (Source::memory("flow.yaml", "id: a\nsteps:\n- id: a\n  js: return 'no #1'\n"), "start of a comment"),
        (Source::memory("flow.yaml", utf16), "save it as UTF-8"),
        (Source::memory("flow.yaml", "```yaml\nid: a\n```\n"), "lines of backticks"),
        (Source::memory("flow.yaml", "id:\u{a0}a\nsteps: []\n"), "no-break space"),
        (Source::memory("flow.yaml", "# Nothing yet\n"), "the file is empty"),
        (Source::memory("flow.yaml", "id: a\n---\nid: b\n"), "a second document"),
        (Source::memory("flow.yaml", " ".repeat(17 << 20)), "larger than 16 MiB"),
    ] {
        let message = refusal(source).await;
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn a_files_text_cannot_drive_the_terminal() {
    let file = "id: \"\\e[2J\"\n\"\\e]0;title\\a\": 1 # \u{9b}31m \u{202e}\nsteps: [{ id: a, run: \"\\e[H.wasm\" }]\n";
    let message = refusal(Source::memory("flow.yaml", file)).await;
    assert!(message.contains("error:") && !message.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'));
}

#[tokio::test]
async fn a_bundle_carries_imports_and_reaches_nothing_else() {
    let project = support::Project::new();
    project.write("flow.yaml", "{ id: flow, steps: [{ id: a, run: steps/a.ts }] }");
    project.write("steps/a.ts", "import { k } from '../k.js'; export default (): number => k");
    project.write("k.js", "export const k = 7");
    let host = support::host(MemoryStore::new()).build();
    let workflow = host.load(Source::file(project.path("flow.yaml"))).await.unwrap();
    assert_eq!(workflow.paths().len(), 3);

    let mut bundle = serde_json::to_value(workflow.source().unwrap()).unwrap();
    assert_eq!(host.load(serde_json::from_value(bundle.clone()).unwrap()).await.unwrap().version(), workflow.version());
    bundle["files"].as_object_mut().unwrap().remove("k.js").unwrap();
    assert!(refusal(serde_json::from_value(bundle).unwrap()).await.contains("there is no file `k.js`"));
}
