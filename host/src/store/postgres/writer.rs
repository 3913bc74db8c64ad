//! The one task that writes. All that waits for it goes into one statement, and so shares one sync.
//!
//! Batches are numbered, and the database keeps the outcomes of each host's last. So one whose reply was lost is
//! simply sent again. If even that fails, the host gives its lease up, and with it any claim that is in doubt.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::claims::Claims;
use super::database::Database;
use super::job::{Job, Outcome};
use super::lease::Lease;
use crate::Result;
use crate::store::damaged;

/// Past these, a batch would keep the next waiting for too long.
const MAX_JOBS: usize = 512;
const MAX_BYTES: usize = 16 << 20;

pub(super) type Request = (Arc<Job>, oneshot::Sender<Result<Outcome>>);

pub(super) struct Writer {
    pub(super) database: Database,
    pub(super) lease: Arc<Lease>,
    pub(super) claims: Arc<Claims>,
    pub(super) batches: i64,
}

impl Writer {
    pub(super) async fn serve(mut self, mut requests: mpsc::UnboundedReceiver<Request>) {
        while let Some(first) = requests.recv().await {
            let (mut bytes, mut batch) = (first.0.size(), vec![first]);
            while batch.len() < MAX_JOBS
                && bytes < MAX_BYTES
                && let Ok(request) = requests.try_recv()
            {
                bytes += request.0.size();
                batch.push(request);
            }
            // Hosts that take their claims first and in one order cannot deadlock. All else keeps its order.
            batch.sort_by_cached_key(|(job, _)| match &**job {
                Job::Claim(run) => Ok(run.clone()),
                _ => Err(()),
            });
            let outcomes = self.write(&batch).await;
            for (index, (job, reply)) in batch.into_iter().enumerate() {
                if let Job::Release(run) = &*job {
                    self.claims.forget(run);
                }
                // A caller that has gone needs no reply.
                let _ = reply.send(outcomes.as_ref().map(|outcomes| outcomes[index]).map_err(Clone::clone));
            }
        }
    }

    /// Gives one outcome for each job.
    async fn write(&mut self, batch: &[Request]) -> Result<Vec<Outcome>> {
        let jobs = || batch.iter().map(|(job, _)| job);
        let records: Vec<_> = jobs().map(|job| job.record()).collect();
        let stripes = Vec::from_iter(jobs().flat_map(|job| job.stripes()).collect::<BTreeSet<_>>());
        let is_synced = jobs().any(|job| job.needs_sync());
        loop {
            self.batches += 1;
            let lease = self.lease.id().await?;
            let statement = "SELECT write($1, $2, $3, $4, $5)";
            let reply = self.database.insist(statement, &[&lease, &self.batches, &is_synced, &stripes, &records]).await;
            let letters = reply.and_then(|reply| match super::first::<Option<String>>(&reply.rows)?.flatten() {
                Some(letters) if letters.len() != batch.len() => Err(damaged("a write has the wrong outcomes")),
                None if reply.is_repeat => {
                    Err(self.database.explain(&"it was out of reach for too long to tell whether a write was made"))
                }
                letters => Ok(letters),
            });
            if let Ok(Some(letters)) = letters {
                return Ok(letters.chars().map(Outcome::of).collect());
            }
            self.lease.give_up(lease).await;
            // The lease was gone and nothing was written. Under a new one, only what needs no old claim succeeds.
            letters?;
        }
    }
}
