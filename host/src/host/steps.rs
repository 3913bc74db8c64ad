//! The steps of a run that has too many to look at all at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::{Run, Status, StepRecord};

/// Which of a run's steps to look at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepFilter {
    /// Only the step with this path, and those inside it.
    pub under: Option<String>,
    /// Only the steps of this node, whose path has no `[n]`: `each/check` for `each[0]/check`, `each[1]/check`…
    pub node: Option<String>,
    /// Only those with this status.
    pub status: Option<Status>,
    /// Only those that began after the one at this position: the `next` of the page before.
    pub after: Option<u64>,
    /// At most this many.
    pub limit: usize,
}

impl Default for StepFilter {
    fn default() -> Self {
        Self { under: None, node: None, status: None, after: None, limit: 50 }
    }
}

/// Some steps of a run, in the order in which they began.
#[derive(Clone, Debug)]
pub struct StepPage {
    /// Their records, by path.
    pub steps: IndexMap<Arc<str>, StepRecord>,
    /// What [`StepFilter::after`] has to be for the next page; `None` on the last.
    pub next: Option<u64>,
    /// For each node of the whole run, how many of its steps have each status.
    pub counts: BTreeMap<String, IndexMap<Status, u64>>,
}

impl Run {
    /// One page of [`Run::steps`].
    ///
    /// ```
    /// # use wasmstep::*;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let host = Host::builder(MemoryStore::new()).build();
    /// let file = "{ id: all, steps: [{ id: each, foreach: ctx.input, do: [{ id: ask, wait: {} }] }] }";
    /// let workflow = host.load(Source::memory("all.yaml", file)).await?;
    /// let run = host.start(&workflow, "[1, 2, 3]".parse()?).settled().steps(true).await?;
    ///
    /// let page = run.step_page(&StepFilter { node: Some("each/ask".into()), limit: 2, ..StepFilter::default() });
    /// assert_eq!((page.steps.len(), page.counts["each/ask"][&Status::Suspended]), (2, 3));
    /// # Ok(()) }
    /// ```
    pub fn step_page(&self, filter: &StepFilter) -> StepPage {
        let (mut page, mut last) = (StepPage { steps: IndexMap::new(), next: None, counts: BTreeMap::new() }, None);
        for (position, (path, step)) in (0..).zip(self.steps.iter().flatten()) {
            let node: String = path.split(['[', ']']).step_by(2).collect();
            let passes = filter.after.is_none_or(|after| position > after)
                && filter.status.is_none_or(|status| status == step.status)
                && filter.node.as_ref().is_none_or(|only| *only == node)
                && filter.under.as_ref().is_none_or(|outer| is_under(path, outer));
            *page.counts.entry(node).or_default().entry(step.status).or_default() += 1;
            if passes && page.steps.len() < filter.limit {
                page.steps.insert(path.clone(), step.clone());
                last = Some(position);
            } else if passes {
                page.next = last;
            }
        }
        page
    }
}

fn is_under(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '[']))
}
