//! What ties runs to each other: keys, and the notices between a run and its children.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::format::Parent;

/// Something that another run has to be told. It is stored with the facts that it follows from, and may be told twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Notice {
    Cancel {
        run: Arc<str>,
        reason: Arc<str>,
    },
    /// The runs that are ahead of this one with this scoped key are to be cancelled.
    Replace {
        run: Arc<str>,
        key: Arc<str>,
    },
    /// The child has ended, or is being deleted.
    ChildEnded {
        child: Arc<str>,
        parent: Parent,
    },
    /// A run that cannot be read is being deleted, and another may wait for it.
    Lost {
        run: Arc<str>,
    },
}

/// A key with its tenant and workflow, as a store has it.
pub(crate) fn scoped_key(tenant: Option<&str>, workflow: &str, key: &str) -> Arc<str> {
    let hash = Digest::of(key.as_bytes());
    format!("{}/{workflow}/{}", tenant.unwrap_or_default(), hex::encode(&hash.0[..16])).into()
}

/// What a run keeps of a signal's id.
pub(crate) fn signal_id(id: &str) -> [u8; 16] {
    Digest::of(id.as_bytes()).prefix()
}

impl Parent {
    /// The id of the run that the step starts, whichever of its tries does.
    pub(crate) fn child_id(&self, workflow: &str) -> Arc<str> {
        format!("{workflow:.100}-{}", hex::encode(self.key)).into()
    }

    /// The id of this try's retry of that run, should an earlier try have seen it fail.
    pub(crate) fn retry_id(&self, workflow: &str) -> Arc<str> {
        let hash = Digest::of(&[&self.key[..], &self.attempt.to_le_bytes(), self.run.as_bytes()].concat());
        format!("{workflow:.100}-{}", hex::encode(&hash.0[..16])).into()
    }
}

impl crate::Context {
    /// What a child of this step knows of it.
    pub(crate) fn as_parent(&self, waits: bool) -> Parent {
        let (run, step) = (self.run_id.clone(), self.step_id.clone());
        Parent { run, step, key: self.key, attempt: self.attempt, waits, depth: self.depth + 1 }
    }
}
