//! Keeping to `runsPerDay` exactly, over several hosts, without a write for each start.
//!
//! A host takes a share of what is left of the day's quota, writes that in the tenant's book, and admits starts from
//! it by itself. A share is never less than what its host may yet add to the book, so the quota is never passed. A
//! start is refused only once the book itself shows the quota spent: until then, a host that finds no room recalls
//! the shares of the living, and strikes out those of the dead.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::ledger::{Day, today};
use super::{Account, Tenant, Tenants};
use crate::store::{Change, Claim, Store};
use crate::{ErrorCode, Quotas, Result};

const RECALLS: &str = "tenants-recall/";

/// A host takes one part in this many of what is free, which leaves room for others.
const PARTS: u64 = 4;

/// Longer than a dead host's claims take to lapse.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
pub(super) struct Share {
    day: Day,
    runs: u64,
}

/// What is left of this host's share.
#[derive(Default)]
pub(super) struct Purse {
    /// `None` if the book has no share of this host's.
    terms: Option<Terms>,
    left: u64,
    /// The terms under which the book showed the quota spent.
    spent: Option<Terms>,
}

/// A share holds only as long as these do.
#[derive(Clone, Copy, PartialEq)]
struct Terms {
    host: u64,
    day: Day,
    quota: u64,
}

/// An admitted start. It is dropped once its receipt is on disk, or never will be.
pub(crate) struct Ticket {
    account: Arc<Account>,
    pub(crate) day: Day,
}

impl Ticket {
    fn new(account: &Arc<Account>, day: Day) -> Self {
        account.tickets.fetch_add(1, SeqCst);
        Self { account: account.clone(), day }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.account.tickets.fetch_sub(1, SeqCst);
    }
}

/// A claim that this host holds so that others can tell that it lives, by the number that its shares are under.
#[derive(Default)]
pub(super) struct Presence(tokio::sync::Mutex<Option<u64>>);

/// No run can have this id, for its control character.
fn claim_of(host: u64) -> Arc<str> {
    format!("\u{1}host {host:x}").into()
}

impl Presence {
    async fn establish(&self, store: &dyn Store) -> Result<u64> {
        let mut held = self.0.lock().await;
        if let Some(host) = *held {
            return Ok(host);
        }
        let host = rand::random();
        store.claim(&claim_of(host), false).await?;
        Ok(*held.insert(host))
    }

    /// Whether this host may have shares. If its claim has lapsed, others may have struck them out.
    async fn stands(&self, store: &dyn Store) -> bool {
        let Some(host) = *self.0.lock().await else { return false };
        let stands = store.confirm(&claim_of(host)).await.is_ok();
        if !stands {
            self.give_up(store).await;
        }
        stands
    }

    pub(super) async fn give_up(&self, store: &dyn Store) {
        if let Some(host) = self.0.lock().await.take() {
            store.release(&claim_of(host)).await;
        }
    }
}

impl Account {
    pub(super) fn recall(&self, is_wanted: bool) -> Change {
        let key = format!("{RECALLS}{}", self.name);
        if is_wanted { Change::put(key, Vec::new()) } else { Change::remove(key) }
    }
}

impl Tenants {
    /// Admits a start, unless the tenant has used up a quota.
    pub(crate) async fn admit(&self, tenant: &Tenant) -> Result<Ticket> {
        let (account, Quotas { runs_per_day, cpu_per_day, .. }) = (&tenant.account, tenant.record.settings.limits);
        if let Some(quota) = cpu_per_day {
            Box::pin(self.check_cpu(account, quota)).await?;
        }
        match runs_per_day {
            Some(quota) => Box::pin(self.admit_within(account, quota)).await,
            None => Ok(Ticket::new(account, today())),
        }
    }

    async fn admit_within(&self, account: &Arc<Account>, quota: u64) -> Result<Ticket> {
        let (began, name) = (Instant::now(), &account.name);
        let mut purse = account.purse.lock().await;
        loop {
            let terms = Terms { host: self.presence.establish(&*self.store).await?, day: today(), quota };
            let has_room = |purse: &Purse| purse.terms == Some(terms) && purse.left > 0;
            if !has_room(&purse) && purse.spent != Some(terms) {
                self.settle(account, &mut purse, terms, true).await?;
            }
            if has_room(&purse) {
                purse.left -= 1;
                return Ok(Ticket::new(account, terms.day));
            }
            if purse.spent == Some(terms) {
                return Err(ErrorCode::QuotaExceeded.because(format!(
                    "tenant {name} has started the {quota} runs that `runsPerDay` allows; it starts afresh at 00:00 UTC"
                )));
            }
            if began.elapsed() > PATIENCE {
                return Err(ErrorCode::Overloaded.because(format!(
                    "a host that does not respond holds the rest of the `runsPerDay` of tenant {name}; try again shortly"
                )));
            }
            sleep(PAUSE).await;
        }
    }

    /// Brings the book up to date, gives back what is left of this host's share, and perhaps takes a new one.
    async fn settle(&self, account: &Account, purse: &mut Purse, terms: Terms, wants_more: bool) -> Result<()> {
        let Terms { host, day, quota } = terms;
        purse.left = 0;
        loop {
            // Tickets and hosts are looked at before receipts, so that a start is among one or the other.
            let tickets = account.tickets.load(SeqCst);
            let mut audit = self.open_book(account).await?;
            // A host whose clock is behind may still be in yesterday.
            audit.book.shares.retain(|holder, share| *holder != host && share.day + 1 >= day);
            for holder in Vec::from_iter(audit.book.shares.keys().copied()) {
                if !matches!(self.store.claim(&claim_of(holder), false).await?, Claim::Busy) {
                    self.store.release(&claim_of(holder)).await;
                    audit.book.shares.remove(&holder);
                }
            }
            self.add_receipts(account, &mut audit).await?;

            let unspent = quota.saturating_sub(audit.book.on(day).runs);
            let held: u64 = audit.book.shares.values().filter(|it| it.day == day).map(|it| it.runs).sum();
            let taken = if wants_more { unspent.saturating_sub(held + tickets).div_ceil(PARTS) } else { 0 };
            let runs = taken + tickets;
            audit.book.shares.extend((runs > 0).then_some((host, Share { day, runs })));
            let recall = wants_more.then(|| account.recall(taken == 0 && unspent > 0 && held > 0));
            if self.close_book(account, audit, recall).await? {
                *purse =
                    Purse { terms: (runs > 0).then_some(terms), left: taken, spent: (unspent == 0).then_some(terms) };
                return Ok(());
            }
        }
    }

    /// Gives back the shares that other hosts have called for.
    pub(super) async fn answer_recalls(&self) -> Result<()> {
        if !self.presence.stands(&*self.store).await {
            return Ok(());
        }
        for account in self.store.keys(RECALLS).await?.iter().filter_map(|key| self.account(&key[RECALLS.len()..])) {
            // A purse that is in use is being settled, or is tried again in the next round.
            if let Ok(mut purse) = account.purse.try_lock()
                && let Some(terms) = purse.terms
            {
                self.settle(&account, &mut purse, terms, false).await?;
            }
        }
        Ok(())
    }
}
