//! A run as a case for `wasmstep test`.

use std::collections::HashSet;
use std::path::{self, Path, PathBuf};

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::cli::text::names_of;
use crate::engine::Tries;
use crate::engine::export::{Export, ExportedStep, Role};
use crate::format::RecordedItem;
use crate::format::recording::{End, Sent, Try};
use crate::model::key::StepKey;
use crate::workflow::relative;
use crate::{Ended, FailureCode, Json, Replay, Verdict};

/// Headers that say how a body was framed, which a mock works out itself.
const FRAMING: [&str; 4] = ["content-length", "content-encoding", "transfer-encoding", "connection"];

/// Recorded steps get their replies from mocks. Steps that cannot be replayed get their results as stand-ins.
pub(super) fn suite(
    export: &Export,
    replay: &Replay,
    tries: &Tries,
    file: &Path,
    workflow: Option<&Path>,
) -> std::io::Result<Json> {
    let workflow = in_real_folder(workflow.unwrap_or(&likely_file(&export.workflow_id)))?;
    let folder = in_real_folder(file)?.with_file_name("");
    let steps = stand_ins(export, replay);
    let is_live = |path: &StepKey| !path.lineage().any(|outer| steps.contains_key(outer));
    let live = export.steps.iter().filter(|step| is_live(&step.path));
    let mut then =
        Vec::from_iter(live.flat_map(|step| answers(export, step).into_iter().flatten().map(|it| give(step, it))));
    if export.is_cancelled {
        then.push(Json::of(&json!({ "cancel": true })));
    }
    let mut replies = IndexMap::<_, Vec<_>>::new();
    for (_, requests) in tries.iter().filter(|((step, _), _)| is_live(step)) {
        requests.iter().for_each(|sent| replies.entry((&sent.method, &sent.url)).or_default().push(mock(sent)));
    }
    let http =
        replies.into_iter().map(|((method, url), reply)| json!({ "method": method, "url": url, "reply": reply }));
    let undos = export.undo_paths();
    let last = replay.steps.iter().rfind(|(path, _)| !undos.contains(&***path));
    let stand_in = last.and_then(|(path, _)| steps.get(&**path));
    let mut expect = match last.map(|(_, step)| step.now.as_ref().unwrap_or(&step.was)) {
        _ if export.is_cancelled => json!({ "status": "cancelled" }),
        _ if stand_in.is_some_and(|it| it.get("fails").is_some()) => {
            json!({ "error": { "code": FailureCode::StepFailed } })
        }
        Some(Ended::Error(error)) => json!({ "error": { "code": error.code } }),
        _ => json!({ "status": "success" }),
    };
    if export.failed_undos > 0 {
        expect["undoFailed"] = vec![json!({}); export.failed_undos].into();
    }
    let mut case = IndexMap::<_, _>::from([
        ("name", Json::of(&format!("as run {}", export.run_id))),
        ("input", export.input.clone()),
        ("steps", Json::of(&steps)),
        ("http", Json::of(&Vec::from_iter(http))),
        ("then", Json::of(&then)),
        ("expect", Json::of(&expect)),
    ]);
    let vars = (!export.variables.is_empty()).then(|| Json::of(&export.variables));
    let context = [("vars", vars), ("trigger", export.trigger.clone()), ("previous", export.previous.clone())];
    case.extend(context.into_iter().filter_map(|(key, value)| Some((key, value?))));
    let workflow = Json::of(&relative(&folder, &workflow));
    Ok(Json::of(&IndexMap::<_, _>::from([("workflow", workflow), ("cases", Json::of(&[case]))])))
}

fn stand_ins<'e>(export: &'e Export, replay: &Replay) -> IndexMap<&'e str, Json> {
    let stand_in = |step: &ExportedStep| {
        // A step whose answer was not kept has been replayed only as far as its question.
        let replayed = replay.steps.get(&*step.path).filter(|_| answers(export, step).is_some());
        let verdict = replayed.map(|it| it.verdict);
        let stands_in = match (&step.role, verdict) {
            (Role::Step, None | Some(Verdict::Unrecorded)) => !step.is_answer,
            // A replay does not go through code's undos, and a `fetch` needs its reply.
            (Role::Call, None) => step.path.ends_with("/undo"),
            (Role::Call, Some(verdict)) => verdict != Verdict::Different && !step.is_fetch(),
            _ => false,
        };
        match (&step.output, &step.error) {
            (Some(output), _) if stands_in => Some(Json::of(&IndexMap::<_, _>::from([("returns", output)]))),
            (_, Some(error)) if stands_in && verdict.is_none() => Some(Json::of(&json!({ "fails": error.message }))),
            _ => None,
        }
    };
    let mut steps = IndexMap::from_iter(export.steps.iter().filter_map(|step| Some((&*step.path, stand_in(step)?))));
    // A stand-in for the call `mail` would also take the place of `mail[1]` and `inner/mail`.
    let calls = || export.steps.iter().filter(|step| step.role == Role::Call);
    let live = calls().map(|call| &call.path).filter(|path| !steps.contains_key(&***path));
    let names: HashSet<_> = live.flat_map(|path| names_of(path)).collect();
    for call in calls().filter(|call| names.contains(&*call.path)) {
        steps.shift_remove(&*call.path);
    }
    steps
}

/// The answers that a step was given. `None` if it ran again with one that was not kept.
fn answers(export: &Export, step: &ExportedStep) -> Option<Vec<Json>> {
    let is_approval = step.is_fetch() || step.role == Role::Step && !step.is_answer;
    if !step.was_answered || !is_approval {
        return Some(Vec::from_iter(step.output.clone().filter(|_| step.was_answered)));
    }
    let is_denied = step.error.as_ref().is_some_and(|error| error.code == FailureCode::Denied);
    let (mut asked, mut is_kept) = (Vec::new(), is_denied || !step.runs_again);
    if step.runs_again {
        for recorded in export.recordings.iter().filter(|it| it.step == step.path) {
            let RecordedItem::Try(attempt, recorded) = &recorded.item else { continue };
            let Try { suspend_payload, resume_data, .. } = Try::decode(recorded)?;
            asked.extend(suspend_payload.zip(resume_data));
            is_kept |= *attempt == step.attempts;
        }
    }
    // Each try after an answer gets it.
    asked.dedup();
    // The record shows the step's last wait, which was for a request unless the step asked that itself.
    let was_request = asked.last().map(|(payload, _)| payload) != step.suspend_payload.as_ref();
    let verdict = was_request.then(|| Json::of(&json!({ "approved": !is_denied })));
    is_kept.then(|| asked.into_iter().map(|(_, answer)| answer).chain(verdict).collect())
}

/// The item of `then` that gives a step this answer.
fn give(step: &ExportedStep, answer: Json) -> Json {
    Json::of(&IndexMap::<_, _>::from(match &step.role {
        Role::Wait(Some(signal)) => [("signal", Json::of(signal)), ("data", answer)],
        _ => [("answer", answer), ("step", Json::of(&*step.path))],
    }))
}

/// A store does not know what a workflow's file is called.
fn likely_file(workflow: &str) -> PathBuf {
    let files = ["yaml", "yml", "json", "ts", "js"].map(|extension| PathBuf::from(format!("{workflow}.{extension}")));
    files.iter().find(|file| file.exists()).unwrap_or(&files[0]).clone()
}

/// An absolute path whose folder has no `..` or link, which [`relative`] cannot follow. The file need not exist.
fn in_real_folder(file: &Path) -> std::io::Result<PathBuf> {
    let file = path::absolute(file)?;
    let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
    Ok(folder.zip(file.file_name()).map(|(folder, name)| folder.join(name)).unwrap_or(file))
}

fn mock(Sent { reply, end, .. }: &Sent) -> Value {
    match (reply, end) {
        (_, End::Failed(problem)) => json!({ "fails": problem.message }),
        (None, _) => json!({ "fails": "no reply came" }),
        (Some(reply), _) => {
            let headers = reply.headers.iter().filter(|(name, _)| !FRAMING.contains(&name.as_str()));
            let headers: IndexMap<_, _> = headers.map(|(name, it)| (name, String::from_utf8_lossy(it))).collect();
            json!({ "status": reply.status, "headers": headers, "text": String::from_utf8_lossy(&reply.body) })
        }
    }
}
