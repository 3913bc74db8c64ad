//! Workflows: the file format, the checks made at load, and the plan that comes out of them.

pub(crate) mod access;
pub(crate) mod plan;
pub(crate) mod schema;
pub(crate) mod toolchain;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::Digest;
use plan::Plan;

/// A loaded and checked workflow. Cloning is cheap.
#[derive(Clone)]
pub struct Workflow(Arc<Version>);

struct Version {
    plan: Arc<Plan>,
    digest: Digest,
    blobs: HashMap<Digest, Bytes>,
}

impl Workflow {
    /// `blobs` holds every component and program that the plan names.
    pub(crate) fn new(plan: Plan, mut blobs: HashMap<Digest, Bytes>) -> Self {
        let text = serde_json::to_vec(&plan).expect("a plan is plain data");
        let digest = Digest::of(&text);
        blobs.insert(digest, text.into());
        Self(Arc::new(Version { plan: Arc::new(plan), digest, blobs }))
    }

    /// The workflow's id.
    pub fn id(&self) -> &str {
        self.0.plan.id()
    }

    /// A hash of the workflow and of all its steps. A run ends on the version that it started with.
    pub fn version(&self) -> Digest {
        self.0.digest
    }

    pub(crate) fn plan(&self) -> &Arc<Plan> {
        &self.0.plan
    }

    /// All that a store must hold for a run to outlive its files: the code, and the plan under the version.
    pub(crate) fn blobs(&self) -> &HashMap<Digest, Bytes> {
        &self.0.blobs
    }
}

impl fmt::Debug for Workflow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workflow").field("id", &self.id()).field("version", &self.version()).finish()
    }
}
