//! Reading runs: lists, steps and events. All of it comes from what is on disk.

use std::collections::VecDeque;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};

use super::Host;
use crate::engine::{POLL, Replay};
use crate::run::{Happening, History};
use crate::{Error, ErrorCode, Event, Filter, Result, Run};

/// How seldom a run that has gone quiet is looked at by those who follow it.
const SLOWEST_POLL: Duration = Duration::from_millis(200);

/// Some runs, newest first.
#[derive(Clone, Debug)]
pub struct Page {
    /// The runs, without their steps.
    pub runs: Vec<Run>,
    /// What [`Filter::after`] has to be for the next page; `None` on the last.
    pub next: Option<u64>,
}

impl Host {
    /// The runs that pass a filter.
    ///
    /// ```
    /// # use wasmstep::*;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let host = Host::builder(MemoryStore::new()).build();
    /// # let workflow = host.load(Source::memory("ask.yaml", "{ id: ask, steps: [{ id: ask, wait: {} }] }")).await?;
    /// # host.start(&workflow, Json::empty_object()).id("r-1").settled().await?;
    /// let mut filter = Filter { status: Some(Status::Suspended), limit: 100, ..Filter::default() };
    /// loop {
    ///     let page = host.list(&filter).await?;
    ///     page.runs.iter().for_each(|run| println!("{} waits at {:?}", run.run_id, run.suspended_step));
    ///     filter.after = page.next;
    ///     if filter.after.is_none() {
    ///         break;
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn list(&self, filter: &Filter) -> Result<Page> {
        let mut rows =
            self.engine.store.list(&Filter { limit: filter.limit.saturating_add(1), ..filter.clone() }).await?;
        let has_more = rows.len() > filter.limit;
        rows.truncate(filter.limit);
        let next = rows.last().filter(|_| has_more).map(|(position, _)| *position);
        let read = |(_, row): (u64, crate::store::Row)| async move { Replay::latest(&self.engine, &row.run).await };
        let (mut replays, mut runs) = (stream::iter(rows).map(read).buffered(8), Vec::new());
        while let Some(replay) = replays.next().await {
            match replay.map(|replay| replay.machine.record()) {
                // A run may have gone on, or gone, since it was listed.
                Ok(run) => runs.extend(filter.statuses().any(|status| status == run.status).then_some(run)),
                Err(Error { code: ErrorCode::NotFound, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Page { runs, next })
    }

    /// A run's events so far.
    ///
    /// ```
    /// # use wasmstep::*;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let host = Host::builder(MemoryStore::new()).build();
    /// # let workflow = host.load(Source::memory("ask.yaml", "{ id: ask, steps: [{ id: ask, wait: {} }] }")).await?;
    /// # host.start(&workflow, Json::empty_object()).id("r-1").settled().await?;
    /// let events = host.events("r-1").await?;
    /// assert!(matches!(events.last().unwrap().kind, EventKind::WaitOpen { .. }));
    /// # Ok(()) }
    /// ```
    pub async fn events(&self, run: &str) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        Replay::whole(&self.engine, run, Some(&mut |seen| events.push(seen.event))).await?;
        Ok(events)
    }

    /// A run's events after the one numbered `after` (0 for all), as they come. The stream ends when the run does.
    ///
    /// ```
    /// # use wasmstep::*;
    /// use futures::TryStreamExt;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let host = Host::builder(MemoryStore::new()).build();
    /// # let workflow = host.load(Source::memory("ask.yaml", "{ id: ask, steps: [{ id: ask, wait: {} }] }")).await?;
    /// # host.start(&workflow, Json::empty_object()).id("r-1").settled().await?;
    /// let events = host.follow("r-1", 0).await?;
    /// host.cancel("r-1").await?;
    /// let events: Vec<Event> = events.try_collect().await?;
    /// assert!(matches!(events.last().unwrap().kind, EventKind::RunEnd { .. }));
    /// # Ok(()) }
    /// ```
    pub async fn follow(&self, run: &str, after: u64) -> Result<impl Stream<Item = Result<Event>> + Send + use<>> {
        let keep = move |unread: &mut VecDeque<_>, seen: Happening| {
            unread.extend(Some(seen.event).filter(|it| it.seq > after))
        };
        let mut unread = VecDeque::new();
        let replay = Replay::whole(&self.engine, run, Some(&mut |seen| keep(&mut unread, seen))).await?;
        Ok(stream::try_unfold(
            (self.engine.clone(), replay, unread),
            move |(engine, mut replay, mut unread)| async move {
                let mut pause = POLL;
                while unread.is_empty() && !replay.machine.status().is_finished() && !engine.is_closed() {
                    tokio::time::sleep(pause).await;
                    pause = (pause * 5 / 4).min(SLOWEST_POLL);
                    replay.catch_up(&engine, Some(&mut |seen| keep(&mut unread, seen))).await?;
                }
                Ok(unread.pop_front().map(|event| (event, (engine, replay, unread))))
            },
        ))
    }

    /// A run with its steps.
    pub(super) async fn history(&self, run: &str) -> Result<Run> {
        let mut history = History::default();
        let replay = Replay::whole(&self.engine, run, Some(&mut |seen| history.absorb(seen))).await?;
        Ok(history.into_run(&replay.machine))
    }
}
