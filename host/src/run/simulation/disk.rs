//! A run's segments and pages, as a store would keep them.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;

use crate::format::{Document, Encoder, History, Series};
use crate::model::value::{Chunked, Chunks};
use crate::run::{Journal, Source};
use crate::workflow::plan::Plan;
use crate::{Digest, ErrorCode, Json, Result};

#[derive(Default)]
pub(crate) struct Disk {
    pub(crate) segments: Vec<Bytes>,
    length: u32,
    pages: BTreeMap<u64, Bytes>,
}

/// Simulated values are small.
#[async_trait]
impl Chunks for Disk {
    async fn join(&self, _: &Chunked) -> Result<Json> {
        Err(ErrorCode::StoreFailed.because("there is no such value"))
    }
}

impl Disk {
    pub(crate) fn write(&mut self, journal: &mut Journal) {
        let appendix = journal.append();
        assert_eq!(appendix.segments_before, self.length);
        if appendix.is_snapshot {
            self.segments.clear();
        }
        self.segments.push(appendix.segment);
        self.length += 1;
        for (number, page) in appendix.pages {
            assert!(self.pages.insert(number, page).is_none(), "page {number} was written twice");
        }
    }

    pub(crate) fn read(&self, plan: &Arc<Plan>) -> Option<Journal> {
        let source = Source { run: &"r".into(), version: Digest([0; 32]), plan, chunks: self };
        Journal::read(None, source, &self.segments, self.length).now_or_never().unwrap().ok()?
    }

    /// All events and steps, in order.
    pub(super) fn history(&self, journal: &Journal) -> History {
        let decode = |page: &Bytes| {
            let decoded = Document::open(page).unwrap().decode(self, &mut Encoder::default()).now_or_never();
            decoded.unwrap().unwrap().unwrap()
        };
        let unpaged = [Series::Events, Series::Steps].map(|series| journal.unpaged(series, 0..u64::MAX));
        let mut all = History::default();
        for History { mut events, mut steps, .. } in self.pages.values().map(decode).chain(unpaged) {
            all.events.append(&mut events);
            all.steps.append(&mut steps);
        }
        all.steps.sort_by_key(|step| step.began);
        all
    }
}
