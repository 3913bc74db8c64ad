//! The bytes of format 2. `bytes.hex` holds a sample of every stored type and variant, as it was first written.
//!
//! While the format is unreleased, `WASMSTEP_BLESS=1` writes the file anew.

mod coroutine;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;

use self::coroutine::*;
use super::*;
use crate::format::Note;
use crate::model::key::StepKey;
use crate::model::value::{Chunked, Value};
use crate::run::Disk;
use crate::workflow::schema::{Schema, Schemas};
use crate::{Composition, Digest, Event, EventKind, Failure, FailureCode, Json, Request, Status, StepKind, Tokens};

/// Each value differs, so that two fields cannot change places unnoticed.
fn json(number: u8) -> Json {
    Json::of(&number)
}

fn key(number: u8) -> StepKey {
    format!("k{number}").into()
}

fn failure(code: FailureCode) -> Failure {
    Failure { code, message: "message".into(), step: "step".into(), data: Some(json(4)) }
}

fn request() -> Request {
    Request { method: "GET".into(), url: "url".into(), status: Some(200), error: Some("error".into()), ms: 3 }
}

fn schemas() -> Schemas {
    Schemas(vec![Schema::new(Json::empty_object()).unwrap()])
}

fn input() -> NodeInput {
    NodeInput { top: json(1), under: Some(json(2)), sealed: Some(json(3)) }
}

fn facts() -> Vec<Entry> {
    use FailureCode::*;
    let codes = [
        StepFailed,
        Trap,
        Timeout,
        OutOfMemory,
        InvalidInput,
        InvalidOutput,
        OutputTooLarge,
        UndeclaredSuspend,
        ExpressionFailed,
        WaitTimeout,
        LoopExhausted,
        Denied,
        Diverged,
        HostCrashed,
        ChildFailed,
    ];
    let failed = codes.map(|code| Fact::Failed {
        step: key(1),
        code,
        message: "why".into(),
        data: Some(json(8)),
        retry_at: Some(9),
    });
    let (tokens, recording) = (Tokens { input: 1, output: 2 }, [1, 2].into());
    let notes = [
        Note::Log("line".into()),
        Note::Request(request()),
        Note::Tokens(tokens),
        Note::Recording(recording),
        Note::Expects(schemas()),
        Note::Emit { data: json(5), index: 6 },
        Note::Recorded(blob()),
    ];
    let others = [
        Fact::Started,
        Fact::Returned { step: key(2), value: Json::of(&"a value that is long enough to be shared ".repeat(2)) },
        Fact::Suspended { step: key(3), payload: json(3) },
        Fact::NeedsApproval { step: key(4), request: json(4), approval: Some(5) },
        Fact::Fired { step: key(5) },
        Fact::Answered { step: key(6), answer: json(6), by: "by".into() },
        Fact::Signalled { name: "name".into(), data: json(7), by: "by".into(), id: Some([7; 16]) },
        Fact::Delivered { name: "name".into(), problem: Some("problem".into()) },
        Fact::Cancelled { reason: Some("why".into()) },
        Fact::Paused,
        Fact::Recovered,
        Fact::Turned { step: key(1), turned: Box::new(turned()) },
        Fact::Saved { step: key(2), image: vec![blob()] },
        Fact::Idled { step: key(3), usage: pause().usage },
        Fact::Queued,
        Fact::Remembered(json(4)),
        Fact::Spawned { step: key(5), child: "child".into() },
        Fact::Offered { step: key(6) },
        Fact::Taken { step: key(7), ticket: 8 },
        Fact::Heartbeat { step: key(9) },
        Fact::PluginUndosStopped,
    ];
    let all = failed.into_iter().chain(notes.map(|note| Fact::Noted { step: key(8), note })).chain(others);
    (1..).zip(all).map(|(at, fact)| Entry { at, fact }).collect()
}

fn step(choice: Choice, flags: [bool; 5]) -> StoredStep {
    let [has_input, knows_link, is_reused, is_effect, is_final] = flags;
    let chunked = Chunked { bytes: 9000, names: vec![Digest([1; 32])], resident: Default::default() };
    StoredStep {
        key: key(1),
        node: 2,
        began: 3,
        ended: 4,
        status: Status::Failed,
        input: (json(5).into(), Some(Value::Chunked(Arc::new(chunked)))),
        has_input,
        output: Some(json(6).into()),
        error: Some(Box::new(failure(FailureCode::Trap))),
        choice: Some(choice),
        suspend_payload: Some(json(7).into()),
        attempts: Some(8),
        started_at: 9,
        suspended_at: Some(10),
        ended_at: Some(11),
        answered: Some(("wait".into(), "by".into())),
        is_answer: true,
        tokens: Some(Tokens { input: 12, output: 13 }),
        knows_link,
        inherited_key: Some([14; 16]),
        is_reused,
        is_effect,
        is_final,
    }
}

fn history() -> History {
    use Composition::*;
    use EventKind::*;
    let (id, name, error) = (|| "id".into(), || "name".into(), failure(FailureCode::Denied));
    let starts = [StepKind::Run, StepKind::Wait, StepKind::Sleep].map(|kind| StepStart { kind });
    let enters =
        [Sequence, Parallel, Conditional, Loop, Foreach].map(|kind| CompositionEnter { kind, id: id(), name: name() });
    let others = [
        RunStart,
        RunUpgrade { from: Digest([1; 32]), to: Digest([2; 32]) },
        RunEnd { status: Status::Failed, error: Some(error.clone()) },
        StepRetry { attempt: 1, error: error.clone(), retry_at: 2 },
        StepLog { message: "line".into() },
        HttpRequest(request()),
        LlmTokens(Tokens { input: 1, output: 2 }),
        WaitOpen { wait: "wait".into() },
        WaitAnswer { wait: "wait".into(), answered_by: "by".into() },
        SignalDrop { name: name(), message: "why".into() },
        ForeachList { elements: 3 },
        StepEmit { data: json(5), attempt: 1, index: 6 },
        CompositionExit { kind: Loop, id: id(), name: name(), status: Status::Failed, error: Some(error) },
    ];
    let kinds =
        starts.into_iter().chain(enters).chain(Status::ALL.map(|status| StepEnd { status, error: None })).chain(others);
    let event = |(seq, kind)| Event { seq, at: 100 + seq, kind, step: Some("step".into()), knows_link: seq == 1 };
    let one_flag = |set| step(Choice::Arm(Some(1)), std::array::from_fn(|flag| flag == set));
    let steps = (0..5).map(one_flag).chain([step(Choice::List(json(1).into()), [false; 5])]).collect();
    let items = turns().into_iter().map(RecordedItem::Turn).chain([RecordedItem::Full, RecordedItem::Try(1, blob())]);
    let items = items.chain([RecordedItem::Reread(2, turns()[0].readings.clone())]);
    let recordings = items.map(|item| Recorded { number: 1, after: 2, step: key(3), item }).collect();
    History { events: (1..).zip(kinds).map(event).collect(), steps, links: [(1, 2)].into(), recordings }
}

fn frames() -> Vec<(StepKey, Frame)> {
    use {Evaluation::*, ListName::*};
    let results = || Arc::new([("id".into(), json(1).into())].into_iter().collect());
    let gather = Gather {
        outputs: vec![json(1)],
        results: vec![results()],
        items: [json(2)].into(),
        slots_taken: 3,
        queue: [4].into(),
    };
    let rounds =
        Rounds { finished: 1, collected: vec![json(2)], output: json(3), results: results(), next_input: input() };
    let evaluations = [With, Items, When(1), Until(2), WakeTime, Payload, InputFits, OutputFits(json(3))];
    let outcomes = [
        WaitOutcome::Answer { answer: json(1), payload: json(2) },
        WaitOutcome::Verdict { answer: json(4), request: json(3) },
        WaitOutcome::TimedOut,
    ];
    let others = [
        Phase::Reached,
        Phase::Executing,
        Phase::BackingOff,
        Phase::Sleeping,
        Phase::Waiting { wait: 2, linking: true },
        Phase::Running,
        Phase::Gathering(Box::new(gather)),
        Phase::Looping { rounds: Box::new(rounds), testing: true },
        Phase::HandlingError,
        Phase::Undoing,
        Phase::Idle,
        Phase::Trying,
        Phase::Replaying,
        Phase::AwaitingChild("child".into()),
        Phase::Offering(Box::new(Offer {
            name: "name".into(),
            number: 1,
            outages: 9,
            lapses: 2,
            taken: Some((3, 4)),
            is_abandoned: true,
        })),
    ];
    let lists = [
        Steps,
        Member(1),
        Element(2),
        Round(3),
        Arm(4),
        Otherwise,
        OnError,
        ListName::Undo,
        Notify,
        NotifyOf(5),
        ListName::Call,
    ];
    let cursor = |list| Cursor {
        list,
        position: 2,
        current: key(3),
        scope: 4,
        under: Some(json(5)),
        has_slot: true,
        stalled: vec![key(6)],
    };
    let tries = Tries {
        failed: 1,
        refusal: Some("refusal".into()),
        suspend_payload: Some(json(2)),
        recording: Some([3].into()),
        approved: Some(json(4)),
        expects: schemas(),
        approval: Some(5),
    };
    let frame = |(number, phase): (u8, Phase)| Frame {
        node: 1,
        parent: Some((key(2), 3)),
        scope: 4,
        input: input(),
        resume_data: Some(json(5)),
        phase,
        tries: tries.clone(),
        timer: Some(6),
        cursors: lists.get(usize::from(number)).map(|list| (7, cursor(*list))).into_iter().collect(),
        began: 8,
        knows_link: true,
        is_final: false,
        call: Some(Box::new(CallFrame {
            kind: StepKind::Wait,
            undo: super::Undo::AtStart,
            wait: wait_terms(),
            made: 9,
        })),
    };
    let phases = evaluations.map(Phase::Evaluating).into_iter().chain(outcomes.map(Phase::Closed)).chain(others);
    (0..).zip(phases).map(|(number, phase)| (key(number), frame((number, phase)))).collect()
}

fn prior() -> Prior {
    let answered = Some(Answered { wait: "wait".into(), payload: json(1), by: "by".into(), is_result: true });
    let node = |result| PriorNode {
        key: Some([1; 16]),
        evaluated: Evaluated { with: Some(json(2)), value: Some(json(3)), arm: Some(Some(4)), rounds: (5, true) },
        elements: vec![Digest([6; 32])],
        result: Some(PriorResult {
            input: Some(Digest([7; 32])),
            result,
            answered: answered.clone(),
            ended: 8,
            is_effect: true,
            is_final: false,
        }),
    };
    let nodes = [(key(1), node(Ok(json(9)))), (key(2), node(Err(failure(FailureCode::Trap))))].into();
    let (ahead, begun, made) = ([(key(1), 2)].into(), [(key(3), 4)].into(), [(key(5), 6)].into());
    let code = [(key(5), PriorTurns { turns: [(1, turned().turn)].into(), ahead, begun, made, cut: 7 })].into();
    Prior { nodes, required: [key(3)].into(), has_diverged: true, reused_failure: Some(key(4)), code }
}

fn state(ending: Ending, frames: Vec<(StepKey, Frame)>) -> State {
    let plugins = BTreeMap::from([("plugin".into(), Digest([3; 32]))]);
    let scope = |outer| Scope { outer, results: Default::default(), pinned: true };
    let notify_failure = Some(Box::new(failure(FailureCode::Timeout)));
    let wait = OpenWait {
        step: key(1),
        payload: json(2),
        opened_at: 3,
        signal: Some("name".into()),
        is_request: true,
        notify_failure,
    };
    let failures = vec![(key(3), failure(FailureCode::Trap))];
    State {
        start: Start {
            input: json(1),
            seed: [2; 32],
            tenant: Some("tenant".into()),
            plugins,
            retry_of: Some("run".into()),
            trigger: Some(json(3)),
            key: Some("key".into()),
            labels: [("name".into(), "value".into())].into(),
            parent: Some(Box::new(Parent {
                run: "parent".into(),
                step: key(4),
                key: [5; 16],
                attempt: 6,
                waits: true,
                depth: 7,
            })),
        },
        prior: Some(Box::new(prior())),
        started_at: 4,
        now: 5,
        events: 6,
        open: [(7, step(Choice::Arm(None), [true; 5]))].into(),
        counts: [(8, [1, 2, 3, 4, 5, 6])].into(),
        call_counts: [(key(1), [6, 5, 4, 3, 2, 1])].into(),
        coroutines: [(key(2), coroutine())].into(),
        recordings: 14,
        tasks: 9,
        is_under_way: true,
        crashes: 10,
        is_paused: false,
        scopes: Scopes {
            open: [(1, scope(Outer::File(json(1)))), (2, scope(Outer::Scope(1)))].into_iter().collect(),
            opened: 3,
        },
        waits: Waits {
            open: [(1, wait)].into(),
            opened: 2,
            by_signal: [("name".into(), [3].into())].into(),
            by_term: [(crate::Term(6), 7)].into(),
            closing: vec![(key(4), Some(key(5)))],
        },
        signals: Signals {
            queued: [("name".into(), [(json(1), "by".into())].into())].into(),
            count: 2,
            bytes: 3,
            ids: [[4; 16]].into(),
        },
        timers: [(11, key(12))].into(),
        unwinding: Unwinding {
            pending: frames.iter().take(1).cloned().collect(),
            began: 1,
            undone: vec![key(2)],
            failures,
        },
        frames: frames.into_iter().collect(),
        ending: Some(ending),
        ended_at: Some(13),
        is_queued: true,
        previous: Some(json(15)),
        cancel_reason: Some("reason".into()),
        children: 16,
        workers: Workers {
            offered: [("name".into(), [(1, key(2))].into())].into(),
            taken: [(3, key(4))].into(),
            numbered: 5,
        },
        upgrades: vec![(17, vec![18])],
    }
}

/// What a stored segment holds before compression, which a later compressor may well do otherwise.
fn plain(stored: &[u8]) -> String {
    format!("{:02x} {}", stored[0], hex::encode(unseal(&stored[1..]).unwrap()))
}

#[test]
fn every_stored_type_is_written_and_read_as_it_was() {
    let snapshot =
        |ending, frames| Segment::Snapshot(Cow::Owned(state(ending, frames)), Cow::Owned(History::default()));
    let segments = [
        Segment::Facts(facts(), Cow::Owned(history())),
        snapshot(Ending::Success(json(1)), frames()),
        snapshot(Ending::Failed(failure(FailureCode::Trap)), Vec::new()),
        snapshot(Ending::Cancelled, Vec::new()),
    ];
    let written = segments.map(|segment| Encoder::default().encode(&segment).bytes);
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/src/format/golden/bytes.hex");
    if std::env::var_os("WASMSTEP_BLESS").is_some() {
        std::fs::write(file, String::from_iter(written.iter().map(|bytes| hex::encode(bytes) + "\n"))).unwrap();
    }
    let golden = Vec::from_iter(std::fs::read_to_string(file).unwrap().lines().map(|line| hex::decode(line).unwrap()));
    assert_eq!(golden.len(), written.len());
    for (golden, written) in golden.iter().zip(written) {
        assert_eq!(plain(&written), plain(golden));
        let read = Document::open(golden).unwrap().decode(&Disk::default(), &mut Encoder::default()).now_or_never();
        let read: Segment = read.unwrap().unwrap().unwrap();
        assert_eq!(plain(&Encoder::default().encode(&read).bytes), plain(golden));
    }
}

#[test]
fn page_numbers_stay_as_they_are() {
    let numbers =
        [Series::Events, Series::Steps, Series::Links, Series::Recordings].map(|series| series.page_number(PAGE + 1));
    assert_eq!(numbers, [129, (1 << 56) + 129, (2 << 56) + 129, (3 << 56) + 129]);
}

/// A checksum catches damage on disk, but an export comes from another machine.
#[test]
fn fuzz_damaged_code_is_refused_or_encodes_again() {
    let sample = postcard::to_stdvec(&(coroutine(), turns(), turned())).unwrap();
    let recode = |bytes: &[u8]| {
        let decoded: (Coroutine, Vec<Arc<Turn>>, Turned) = postcard::from_bytes(bytes).ok()?;
        Some(postcard::to_stdvec(&decoded).unwrap())
    };
    crate::fuzz::cases(3000, |random| {
        let damaged = crate::fuzz::mutate(random, sample.clone(), &[0, 1, 2, 7, b'"', 0x7f, 0x80, 0xff]);
        let Some(encoded) = recode(&damaged) else { return false };
        assert_eq!(recode(&encoded), Some(encoded));
        true
    });
}
