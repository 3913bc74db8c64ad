//! A machine with its journal: what has to be written for the facts that it took, and reading that back.
//!
//! A segment is a snapshot, or the facts since the segment before. Either carries the history that is in no page yet.
//! A snapshot moves that history into pages, unless it is short, so that a short run is one segment and no more.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use bytes::Bytes;

use super::Machine;
use crate::format::{Document, Encoder, Entry, Fact, History, PAGE, Recorded, Segment, Series, StoredStep};
use crate::model::value::Chunks;
use crate::workflow::plan::Plan;
use crate::{Digest, Event, Json, Result, Term};

/// A state up to this size is written whole each time, which is no more work for a store than appending to it.
const SMALL_SNAPSHOT: usize = 4 << 10;

/// A larger one is written once the segments since have this share of its size, so that all snapshots together cost
/// a fixed multiple of the facts.
const SNAPSHOT_SHARE: usize = 4;

/// The most history that a snapshot carries.
const UNPAGED_EVENTS: usize = 64;
const UNPAGED_BYTES: usize = 8 << 10;

/// About what an event or a step's record takes, beside its values.
const ITEM_BYTES: usize = 24;

pub(crate) struct Journal {
    pub(crate) machine: Machine,
    /// How many segments have been handed to the store.
    pub(crate) length: u32,
    /// The history that has been handed to the store and is in no page, with the steps in order of their numbers.
    events: Vec<Event>,
    steps: BTreeMap<u64, StoredStep>,
    links: BTreeMap<u64, u64>,
    recordings: Vec<Recorded>,
    unwritten: Vec<Entry>,
    unwritten_bytes: usize,
    /// As [`Document::size`], for the last snapshot and for all the segments since.
    snapshot_size: (usize, usize),
    tail_size: (usize, usize),
    encoder: Encoder,
}

/// What a commit adds to a run.
pub(crate) struct Appendix {
    pub(crate) segments_before: u32,
    pub(crate) segment: Bytes,
    pub(crate) is_snapshot: bool,
    pub(crate) pages: Vec<(u64, Bytes)>,
    pub(crate) chunks: Vec<(Digest, Bytes)>,
    /// The terms that have come to hold for the run (`true`), or have ceased to.
    pub(crate) terms: Vec<(Term, bool)>,
    /// The values of those chunks, to be kept in memory until they are stored.
    pub(crate) values: Vec<Json>,
}

/// A segment, its pages, and the history that it carries itself.
type Closed = (Bytes, Vec<(u64, Bytes)>, History);

/// A run that is being read.
pub(crate) struct Source<'a> {
    pub(crate) run: &'a Arc<str>,
    pub(crate) version: Digest,
    pub(crate) plan: &'a Arc<Plan>,
    pub(crate) chunks: &'a dyn Chunks,
}

impl Journal {
    pub(crate) fn new(machine: Machine) -> Self {
        let (length, events, steps, links, recordings, unwritten, unwritten_bytes, snapshot_size, tail_size, encoder) =
            Default::default();
        Self {
            machine,
            length,
            events,
            steps,
            links,
            recordings,
            unwritten,
            unwritten_bytes,
            snapshot_size,
            tail_size,
            encoder,
        }
    }

    pub(crate) fn apply(&mut self, entry: Entry) {
        self.unwritten_bytes += entry.fact.weight();
        if let Fact::Saved { step, .. } = &entry.fact
            && let Some(code) = self.machine.state().coroutines.get(step)
        {
            // The image replaces these turns, which only a new snapshot leaves out.
            self.tail_size.1 += code.tail.iter().map(|turn| turn.weight()).sum::<usize>();
        }
        if !self.is_small() {
            self.unwritten.push(entry.clone());
        }
        self.machine.apply(entry);
    }

    /// Whether the next segment is sure to be a snapshot, so that its facts are not needed.
    fn is_small(&self) -> bool {
        self.snapshot_size.0 <= SMALL_SNAPSHOT
    }

    /// Makes the next segment a snapshot, since the state has changed without a fact.
    pub(crate) fn note_rewrite(&mut self) {
        (self.snapshot_size, self.unwritten_bytes) = ((0, 0), self.unwritten_bytes + 1);
    }

    pub(crate) fn unwritten_bytes(&self) -> usize {
        self.unwritten_bytes
    }

    /// About how much memory it takes, which is also a measure of the work of reading it.
    pub(crate) fn weight(&self) -> usize {
        const MEMORY_PER_BYTE: usize = 7;
        [self.snapshot_size, self.tail_size].iter().map(|(plain, whole)| plain * MEMORY_PER_BYTE + whole).sum()
    }

    /// Closes the segment that holds all that was applied since the last one.
    pub(crate) fn append(&mut self) -> Appendix {
        self.close_segment(false, false)
    }

    /// As [`Journal::append`], for a journal that is dropped next if its run has ended.
    pub(crate) fn append_last(&mut self) -> Appendix {
        self.close_segment(false, self.machine.status().is_finished())
    }

    /// As [`Journal::append`], but always with a snapshot.
    pub(crate) fn append_snapshot(&mut self) -> Appendix {
        self.close_segment(true, false)
    }

    fn close_segment(&mut self, needs_snapshot: bool, is_final: bool) -> Appendix {
        let (mut new, facts) = (mem::take(&mut self.machine.history), mem::take(&mut self.unwritten));
        new.steps.iter_mut().flat_map(StoredStep::values_mut).for_each(|value| self.encoder.shrink(value));
        let grown = mem::take(&mut self.unwritten_bytes) + ITEM_BYTES * (new.events.len() + new.steps.len());
        let is_snapshot = needs_snapshot
            || self.is_small()
            || (self.tail_size.1 + grown) * SNAPSHOT_SHARE >= self.snapshot_size.0
            || self.machine.status().is_finished();
        let (segment, pages, unpaged) = if is_snapshot { self.snapshot(new, grown) } else { self.facts(facts, new) };
        if !is_final {
            self.keep(unpaged);
        }
        let ((chunks, values), segments_before) = (self.encoder.take_chunks(), self.length);
        self.length += 1;
        let terms = Vec::from_iter(mem::take(&mut self.machine.terms));
        Appendix { segments_before, segment, is_snapshot, pages, chunks, terms, values }
    }

    fn facts(&mut self, facts: Vec<Entry>, new: History) -> Closed {
        let encoded = self.encoder.encode(&Segment::Facts(facts, Cow::Borrowed(&new)));
        self.grow(encoded.size);
        (encoded.bytes, Vec::new(), new)
    }

    fn snapshot(&mut self, mut history: History, grown: usize) -> Closed {
        history.events.splice(..0, mem::take(&mut self.events));
        history.steps.extend(mem::take(&mut self.steps).into_values());
        history.links.append(&mut self.links);
        history.recordings.splice(..0, mem::take(&mut self.recordings));
        let is_long = history.events.len() > UNPAGED_EVENTS || self.snapshot_size.0.max(grown) > UNPAGED_BYTES;
        let pages = if is_long { self.paginate(mem::take(&mut history)) } else { Vec::new() };
        self.machine.shrink_results(|value| self.encoder.shrink(value));
        let snapshot = Segment::Snapshot(Cow::Borrowed(self.machine.state()), Cow::Borrowed(&history));
        let encoded = self.encoder.encode(&snapshot);
        (self.snapshot_size, self.tail_size) = (encoded.size, (0, 0));
        (encoded.bytes, pages, history)
    }

    fn grow(&mut self, (plain, whole): (usize, usize)) {
        self.tail_size = (self.tail_size.0 + plain, self.tail_size.1 + whole);
    }

    fn keep(&mut self, History { mut events, steps, mut links, mut recordings }: History) {
        self.events.append(&mut events);
        self.steps.extend(steps.into_iter().map(|step| (step.began, step)));
        self.links.append(&mut links);
        self.recordings.append(&mut recordings);
    }

    fn paginate(&mut self, History { events, steps, links, recordings }: History) -> Vec<(u64, Bytes)> {
        fn page(pages: &mut BTreeMap<u64, (u64, History)>, series: Series, item: u64) -> &mut History {
            let number = series.page_number(item);
            &mut pages.entry(number / PAGE).or_insert_with(|| (number, History::default())).1
        }
        let mut pages = BTreeMap::new();
        events.into_iter().for_each(|event| page(&mut pages, Series::Events, event.seq).events.push(event));
        steps.into_iter().for_each(|step| page(&mut pages, Series::Steps, step.began).steps.push(step));
        links.into_iter().for_each(|(wait, step)| _ = page(&mut pages, Series::Links, wait).links.insert(wait, step));
        recordings.into_iter().for_each(|it| page(&mut pages, Series::Recordings, it.number).recordings.push(it));
        pages.into_values().map(|(number, page)| (number, self.encoder.encode(&page).bytes)).collect()
    }

    /// Takes in the segments that a store gave, with which the journal has this `length`. They follow on from `known`,
    /// or begin with a snapshot. `None` if they do not read back, or do not reproduce the history that they hold.
    pub(crate) async fn read(
        mut known: Option<Self>,
        source: Source<'_>,
        segments: &[Bytes],
        length: u32,
    ) -> Result<Option<Self>> {
        for segment in segments {
            let Some(document) = Document::open(segment) else { return Ok(None) };
            let size = document.size();
            let mut encoder = known.as_mut().map(|known| mem::take(&mut known.encoder)).unwrap_or_default();
            let (mut journal, size, history) = match (document.decode(source.chunks, &mut encoder).await?, known) {
                (Some(Segment::Snapshot(state, history)), _) => {
                    let (run, plan) = (source.run.clone(), source.plan.clone());
                    let machine = Machine::restore(run, source.version, plan, state.into_owned());
                    (Self { snapshot_size: size, ..Self::new(machine) }, (0, 0), history)
                }
                (Some(Segment::Facts(facts, history)), Some(mut journal)) => {
                    facts.into_iter().for_each(|entry| journal.machine.apply(entry));
                    journal.machine.commands().for_each(drop);
                    journal.machine.terms.clear();
                    if mem::take(&mut journal.machine.history).events.len() != history.events.len() {
                        return Ok(None);
                    }
                    (journal, size, history)
                }
                _ => return Ok(None),
            };
            (journal.encoder, journal.length) = (encoder, length);
            journal.grow(size);
            journal.keep(history.into_owned());
            known = Some(journal);
        }
        Ok(known)
    }

    /// The history in no page whose numbers in a series are in that range, and the records of steps under way.
    pub(crate) fn unpaged(&self, series: Series, numbers: std::ops::Range<u64>) -> History {
        let mut found = History::default();
        match series {
            Series::Events => {
                let place = |seq| self.events.partition_point(|event| event.seq < seq);
                found.events = self.events[place(numbers.start)..place(numbers.end)].to_vec();
            }
            Series::Steps => {
                let steps = self.steps.range(numbers.clone()).chain(self.machine.state().open.range(numbers));
                found.steps = steps.map(|(_, step)| step.clone()).collect();
            }
            Series::Recordings => {
                found.recordings = self.recordings.iter().filter(|it| numbers.contains(&it.number)).cloned().collect();
            }
            Series::Links => found.links = self.links.range(numbers).map(|(wait, step)| (*wait, *step)).collect(),
        }
        found
    }

    /// The number of the first step from `first` on that [`Journal::unpaged`] would give.
    pub(crate) fn next_unpaged_step(&self, first: u64) -> Option<u64> {
        [&self.steps, &self.machine.state().open].iter().filter_map(|it| Some(*it.range(first..).next()?.0)).min()
    }

    /// Whether any of the run's history is in pages.
    pub(crate) fn has_pages(&self) -> bool {
        self.events.first().is_none_or(|event| event.seq > 1)
    }
}
