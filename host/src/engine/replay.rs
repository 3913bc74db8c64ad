//! Loading a run: its stored facts go through the machine again.

use super::Engine;
use super::journal::{Journal, unreadable};
use crate::run::{Fact, Happening, Machine};
use crate::store::{ReadFrom, StoredRun};
use crate::{Error, ErrorCode, Result};

/// A run as far as it has been read.
pub(crate) struct Replay {
    pub(crate) machine: Machine,
    pub(super) journal: Journal,
}

/// Takes a run's events as they are replayed.
type Audience<'a> = Option<&'a mut (dyn FnMut(Happening) + Send)>;

impl Replay {
    /// The run as it stands, by the shortest way.
    pub(crate) async fn latest(engine: &Engine, run: &str) -> Result<Self> {
        Self::of(engine, read(engine, run, ReadFrom::Checkpoint).await?).await
    }

    /// The run from its first fact on, with all its events.
    pub(crate) async fn whole(engine: &Engine, run: &str, audience: Audience<'_>) -> Result<Self> {
        Self::from_start(engine, read(engine, run, ReadFrom::Segment(0)).await?, audience).await
    }

    pub(super) async fn of(engine: &Engine, stored: StoredRun) -> Result<Self> {
        let (row, mut journal) = (&stored.row, Journal::default());
        let Some(checkpoint) = &stored.checkpoint else { return Self::from_start(engine, stored, None).await };
        let Some(state) = journal.read_checkpoint(&*engine.store, &row.run, checkpoint).await? else {
            return Self::whole(engine, &row.run, None).await;
        };
        let machine = Machine::restore(row.run.clone(), row.version, engine.plan(row.version).await?, state);
        let mut replay = Self { machine, journal };
        replay.apply(engine, stored, None).await?;
        Ok(replay)
    }

    async fn from_start(engine: &Engine, mut stored: StoredRun, mut audience: Audience<'_>) -> Result<Self> {
        let (row, mut journal) = (stored.row.clone(), Journal::default());
        if stored.segments.len() != stored.length as usize || stored.segments.is_empty() {
            return Err(unreadable(&row.run));
        }
        let entries = journal.read_segment(&*engine.store, &row.run, &stored.segments.remove(0)).await?;
        let Some(Fact::Started(start)) = entries.first().map(|entry| &entry.fact) else {
            return Err(unreadable(&row.run));
        };
        let mut machine = Machine::new(row.run, row.version, engine.plan(row.version).await?, (**start).clone());
        if audience.is_some() {
            machine.watch();
        }
        let mut replay = Self { machine, journal };
        replay.fold(entries, &mut audience);
        replay.apply(engine, stored, audience).await?;
        Ok(replay)
    }

    /// Reads what has been committed since. Returns whether there was anything.
    pub(crate) async fn catch_up(&mut self, engine: &Engine, audience: Audience<'_>) -> Result<bool> {
        let stored = read(engine, self.machine.run_id(), ReadFrom::Segment(self.journal.length)).await?;
        let is_news = !stored.segments.is_empty();
        self.apply(engine, stored, audience).await?;
        Ok(is_news)
    }

    async fn apply(&mut self, engine: &Engine, stored: StoredRun, mut audience: Audience<'_>) -> Result<()> {
        for segment in &stored.segments {
            let entries = self.journal.read_segment(&*engine.store, &stored.row.run, segment).await?;
            // A run of 100,000 steps takes a good part of a second, in which other calls must be served.
            let is_long = entries.len() > 100;
            self.fold(entries, &mut audience);
            if is_long { tokio::task::yield_now().await } else { tokio::task::consume_budget().await }
        }
        self.journal.length = stored.length;
        if self.machine.status() == stored.row.status { Ok(()) } else { Err(unreadable(&stored.row.run)) }
    }

    fn fold(&mut self, entries: Vec<crate::run::Entry>, audience: &mut Audience<'_>) {
        for entry in entries {
            self.machine.apply(entry);
            self.machine.commands().for_each(drop);
            if let Some(audience) = audience {
                self.machine.happenings().for_each(audience);
            }
        }
    }
}

async fn read(engine: &Engine, run: &str, from: ReadFrom) -> Result<StoredRun> {
    engine.store.read(run, from).await?.ok_or_else(|| no_such_run(run))
}

pub(crate) fn no_such_run(run: &str) -> Error {
    ErrorCode::NotFound.because(format!("there is no run {run:?} in this store"))
}
