//! One case, in a folder and a store of its own.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Child;
use std::thread::sleep;
use std::time::Duration;

use super::value::Value;
use crate::support::postgres::{Database, SERVER};
use crate::support::{Project, REFUSED, eventually};

/// Long enough for what came before a step to have been synced.
const GRACE: Duration = Duration::from_millis(300);

struct Process {
    action: Value,
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Process {
    fn printed(&self, tag: &str) -> Vec<String> {
        let text = fs::read_to_string(&self.stderr).unwrap();
        text.split(&format!("<<{tag} ")).skip(1).filter_map(|rest| Some(rest.split_once(">>")?.0.to_owned())).collect()
    }

    fn finish(&mut self) -> (i32, String) {
        let status = eventually("a command to end", || self.child.try_wait().unwrap());
        (status.code().unwrap_or(-1), fs::read_to_string(&self.stdout).unwrap())
    }

    /// Waits until that step has started, or no longer can.
    fn reaches(&mut self, step: &str) -> bool {
        eventually(step, || match self.printed("ran").iter().any(|marker| names(marker, step)) {
            true => Some(true),
            false => self.child.try_wait().unwrap().map(|_| false),
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// A marker holds a node's id and its path.
fn names(marker: &str, step: &str) -> bool {
    marker.split(' ').any(|name| name == step)
}

/// Has every `js` body announce itself, in a way that an echo of its source does not.
fn instrument(value: &Value) -> Value {
    let field = |(key, field): (&String, &Value)| match (key.as_str(), field, &value["id"]) {
        ("js", Value::Text(body), id @ Value::Text(_)) => {
            (key.clone(), Value::Text(format!("console.log('<' + '<ran ' + {id} + ' ' + ctx.stepId + '>>');\n{body}")))
        }
        _ => (key.clone(), instrument(field)),
    };
    match value {
        Value::List(items) => Value::List(items.iter().map(instrument).collect()),
        Value::Object(fields) => Value::Object(fields.iter().map(field).collect()),
        other => other.clone(),
    }
}

pub struct Trial {
    processes: Vec<Process>,
    detached: VecDeque<usize>,
    /// Run ids and wait ids, by label.
    labels: HashMap<String, String>,
    /// Every finished step or run that has been seen, by run and path.
    finished: HashMap<(String, String), Value>,
    has_orphan: bool,
    project: Project,
    /// `None` on SQLite.
    postgres: Option<Database>,
}

impl Trial {
    pub fn new() -> Self {
        let (labels, finished) = Default::default();
        let (mut project, postgres) = (Project::new(), std::env::var_os(SERVER).map(|_| Database::new()));
        if let Some(database) = &postgres {
            project.env("WASMSTEP_DB", &database.url);
        }
        Self {
            processes: Vec::new(),
            detached: VecDeque::new(),
            labels,
            finished,
            has_orphan: false,
            project,
            postgres,
        }
    }

    pub fn run(mut self, case: &Value) {
        self.project.write("workflow.json", instrument(&case["workflow"]).to_string());
        self.write(&case["files"]);
        case["actions"].items().iter().for_each(|action| self.act(action));

        let printed = |tag| Vec::from_iter(self.processes.iter().flat_map(|process| process.printed(tag)));
        let ran = printed("ran");
        for (step, count) in case["calls"].fields() {
            assert_eq!(ran.iter().filter(|marker| names(marker, step)).count(), count.count(), "{step} in {ran:?}");
        }
        if let Value::List(order) = &case["order"] {
            assert!(ran.iter().map(|marker| marker.split(' ').next()).eq(order.iter().map(Value::text)), "{ran:?}");
        }
        for (tag, count) in case["distinct"].fields() {
            assert_eq!(HashSet::<_>::from_iter(printed(tag)).len(), count.count(), "{tag}: {:?}", printed(tag));
        }
    }

    fn write(&self, files: &Value) {
        for (name, content) in files.fields() {
            match content {
                Value::Literal(_) => fs::remove_file(self.project.path(name)).unwrap(),
                Value::Text(text) => drop(self.project.write(name, text)),
                workflow => drop(self.project.write(name, instrument(workflow).to_string())),
            }
        }
    }

    fn act(&mut self, action: &Value) {
        match (action["do"].text().unwrap(), action["killAt"].text(), action["detachAt"].text()) {
            ("write", ..) => self.write(&action["files"]),
            ("pause", ..) => sleep(Duration::from_millis(action["ms"].count() as u64)),
            ("join", ..) => {
                let process = self.detached.pop_front().unwrap();
                self.judge(process, action);
            }
            ("race", ..) => self.race(action),
            (_, Some(step), _) => {
                let process = self.launch_to(action, step);
                self.processes[process].child.kill().unwrap();
                self.processes[process].finish();
                self.has_orphan = true;
            }
            (_, _, Some(step)) => {
                let process = self.launch_to(action, step);
                self.detached.push_back(process);
            }
            _ => {
                let process = self.launch(action, |process| process.finish().1.trim() != "[]");
                self.judge(process, action);
            }
        }
    }

    fn race(&mut self, race: &Value) {
        let racers: Vec<_> = race["of"].items().iter().map(|action| (self.spawn(action), action)).collect();
        let mut accepted = 0;
        for (racer, action) in racers {
            let has_won = self.processes[racer].finish().0 != REFUSED;
            self.judge(racer, &if has_won { action.clone() } else { Value::parse(r#"{"refused":"not_waiting"}"#) });
            accepted += usize::from(has_won);
        }
        assert_eq!(accepted, race["accepted"].count());
    }

    fn launch_to(&mut self, action: &Value, step: &str) -> usize {
        let process = self.launch(action, |process| process.reaches(step));
        assert!(self.processes[process].reaches(step), "{step} never started");
        // The disk of a loaded machine may take far longer than it should.
        let run = action["run"].text().unwrap_or("r1");
        eventually("the step to be on disk", || {
            self.project.cli(&["show", run]).stdout.contains(&format!("{step}\":{{")).then_some(())
        });
        sleep(GRACE);
        process
    }

    /// On Postgres a killed host's lease outlives it, so `recover` is repeated until it has found the run.
    fn launch(&mut self, action: &Value, has_found: impl Fn(&mut Process) -> bool) -> usize {
        let may_be_early =
            action["do"].text() == Some("recover") && std::mem::take(&mut self.has_orphan) && self.postgres.is_some();
        eventually("a lease to run out", || {
            let process = self.spawn(action);
            (!may_be_early || has_found(&mut self.processes[process])).then_some(process).or_else(|| {
                sleep(GRACE);
                None
            })
        })
    }

    fn spawn(&mut self, action: &Value) -> usize {
        let known = |label: &str| self.labels.get(label).cloned().unwrap_or(label.into());
        let (run, file) =
            (known(action["run"].text().unwrap_or("r1")), action["file"].text().unwrap_or("workflow.json"));
        let mut command = self.project.command(&match action["do"].text().unwrap() {
            "start" => vec!["run", file, "--id", &run],
            "check" => vec!["check", file],
            "signal" => vec!["signal", &run, action["name"].text().unwrap()],
            all @ ("list" | "recover" | "prune") => vec![all],
            one => vec![one, &run],
        });
        for (key, value) in action.fields() {
            let value = match key.as_str() {
                "input" | "data" => value.to_string(),
                "wait" => known(value.text().unwrap()),
                "step" | "status" | "workflow" | "from" | "with" | "older-than" => value.text().unwrap().into(),
                _ => continue,
            };
            command.arg(format!("--{key}")).arg(value);
        }
        let index = self.processes.len();
        let [stdout, stderr] = ["out", "err"].map(|stream| self.project.path(&format!("{index}.{stream}")));
        command.arg("--json").stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        self.processes.push(Process { action: action.clone(), child: command.spawn().unwrap(), stdout, stderr });
        index
    }

    fn judge(&mut self, process: usize, due: &Value) {
        let (status, text) = self.processes[process].finish();
        let action = &self.processes[process].action;
        let got = match action["do"].text() {
            Some("events") if status != REFUSED => Value::List(text.lines().map(Value::parse).collect()),
            _ => Value::parse(&text),
        };
        let drives = matches!(action["do"].text(), Some("start" | "resume" | "signal" | "retry"));
        let due_status = match got["status"].text() {
            _ if due["refused"] != Value::Missing => REFUSED,
            Some("failed" | "cancelled") if drives => 1,
            Some("suspended") if drives => 3,
            _ => 0,
        };
        assert_eq!(status, due_status, "{action} gave {got}");
        assert!(status != REFUSED || got["error"]["code"] == due["refused"], "{action} gave {got}");
        for (path, wanted) in due["expect"].fields() {
            assert!(wanted.matches(&got.pick(path)), "{action}: {path} is {}, in {got}", got.pick(path));
        }
        self.labels.extend(due["as"].text().map(|label| (label.into(), got["runId"].text().unwrap().into())));
        for (label, step) in due["remember"].fields() {
            let wait = got["waits"].items().iter().find(|wait| wait["step"] == *step).unwrap();
            self.labels.insert(label.clone(), wait["id"].text().unwrap().into());
        }
        got.items().iter().chain([&got]).for_each(|run| self.observe(run));
    }

    /// What has finished never changes, but to name its retry.
    fn observe(&mut self, run: &Value) {
        let Value::Object(mut fields) = run.clone() else { return };
        fields.shift_remove("retriedBy");
        let run = &Value::Object(fields);
        for (path, record) in run["steps"].fields().chain([(&String::new(), run)]) {
            if let (Some(id), Some("success" | "failed" | "cancelled")) = (run["runId"].text(), record["status"].text())
            {
                assert_eq!(self.finished.entry((id.into(), path.clone())).or_insert(record.clone()), record);
            }
        }
    }
}
