//! Claiming a run for a driver, and finding out what it holds.
//!
//! Most starts bring a new id, and most quick replies find their run as this host left it. A driver may presume so, and
//! save the read. It shows nobody anything before its first commit, which is lost if it was wrong; its callers then ask
//! again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::Result;
use crate::admission::Pickup;
use crate::engine::Engine;
use crate::engine::request::{Amendment, Caller, NewRun, Request};
use crate::engine::runs::{Purpose, Recent, WhenShort, no_such_run};
use crate::format::Start;
use crate::run::{Journal, Machine};
use crate::store::{Claim, Row};
use crate::workflow::plan::Plan;

pub(super) struct Claimed {
    pub(super) is_claimed: bool,
    pub(super) is_presumed: bool,
    pub(super) row: Option<Row>,
    /// `None` if the run has another owner.
    pub(super) journal: Result<Option<Journal>>,
}

pub(super) async fn claim(
    engine: &Engine,
    run: &Arc<str>,
    request: &Request,
    caller: &Caller,
    pickup: &Option<Pickup>,
) -> Claimed {
    // A store that fails can still be read, and what is reported as it happens cannot be taken back.
    let may_presume =
        !caller.is_repeat && !engine.has_write_failed.load(Relaxed) && engine.options.on_progress.is_none();
    let (row, journal) = match (request, engine.runs.take_recent(run)) {
        (Request::Start(new), None) if may_presume && !new.has_new_id && is_free(&new.start, new.workflow.plan()) => {
            (None, new.journal(run))
        }
        (Request::Change(amendment), Some(recent))
            if may_presume
                && !matches!(amendment, Amendment::Take { .. } | Amendment::Upgrade { .. })
                && is_free(recent.journal.machine.start(), recent.journal.machine.plan()) =>
        {
            (Some(recent.row), recent.journal)
        }
        (_, recent) => return Box::pin(read(engine, run, request, recent, pickup)).await,
    };
    let claimed = engine.store.claim_unread(run).await;
    let is_claimed = matches!(claimed, Ok(true));
    let (row, journal) = (row.filter(|_| is_claimed), claimed.map(|is_claimed| is_claimed.then_some(journal)));
    Claimed { is_claimed, is_presumed: true, row, journal }
}

/// Whether steps that are begun in vain cost nobody anything: no tenant's quota, and no turn under a `rate`.
fn is_free(start: &Start, plan: &Plan) -> bool {
    start.tenant.is_none() && plan.steps().flat_map(|step| &step.allow.http).all(|rule| rule.rate().is_none())
}

async fn read(
    engine: &Engine,
    run: &Arc<str>,
    request: &Request,
    recent: Option<Box<Recent>>,
    pickup: &Option<Pickup>,
) -> Claimed {
    let is_new = matches!(request, Request::Start(new) if new.has_new_id);
    let known = recent.map(|recent| (recent.row.nonce, recent.journal));
    let known = if is_new { None } else { known.or_else(|| engine.runs.take_cached(run, Purpose::Driving)) };
    let claim = engine.store.claim(run, (!is_new).then(|| known.as_ref().map_or(0, |(_, it)| it.length))).await;
    let (is_claimed, mut row) = (matches!(claim, Ok(Claim::Vacant | Claim::Held(_))), None);
    let journal = match (claim, request) {
        (Ok(Claim::Busy), _) => Ok(None),
        (Ok(Claim::Held(mut stored)), _) => {
            let when_short = match pickup {
                Some(_) if engine.admission.is_idle() => WhenShort::GoAhead,
                Some(_) => WhenShort::Refuse,
                None => WhenShort::Wait,
            };
            let chunks = engine.runs.chunks(run, when_short);
            let journal = Box::pin(engine.runs.load(&mut stored, known, &chunks)).await;
            row = Some(stored.row);
            journal.map(Some)
        }
        (Ok(Claim::Vacant), Request::Start(new)) => Ok(Some(new.journal(run))),
        (Ok(Claim::Vacant), _) => Err(no_such_run(run)),
        (Err(error), _) => Err(error),
    };
    Claimed { is_claimed, is_presumed: false, row, journal }
}

impl NewRun {
    fn journal(&self, run: &Arc<str>) -> Journal {
        let (version, plan) = (self.workflow.version(), self.workflow.plan().clone());
        Journal::new(Machine::new(run.clone(), version, plan, self.start.clone(), self.prior.clone()))
    }
}
