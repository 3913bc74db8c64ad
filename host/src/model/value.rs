//! A value that, if it is large, may be left in the store until someone asks for it.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::model::json::WeakJson;
use crate::{Digest, Json, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Value {
    Whole(Json),
    Chunked(Arc<Chunked>),
}

/// A value's text, as chunks that its run stores once each.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Chunked {
    pub(crate) bytes: u64,
    pub(crate) names: Vec<Digest>,
    /// The value, for as long as something else keeps it in memory. A commit does until its chunks are stored.
    #[serde(skip)]
    pub(crate) resident: WeakJson,
}

/// Where a run's chunks are read from.
#[async_trait]
pub(crate) trait Chunks: Send + Sync {
    async fn join(&self, value: &Chunked) -> Result<Json>;
}

impl Value {
    pub(crate) fn bytes(&self) -> u64 {
        match self {
            Self::Whole(json) => json.as_str().len() as u64,
            Self::Chunked(chunked) => chunked.bytes,
        }
    }

    pub(crate) fn whole(&self) -> Option<&Json> {
        if let Self::Whole(json) = self { Some(json) } else { None }
    }

    pub(crate) async fn load(&self, chunks: &dyn Chunks) -> Result<Json> {
        match self {
            Self::Whole(json) => Ok(json.clone()),
            Self::Chunked(chunked) => match chunked.resident.upgrade() {
                Some(json) => Ok(json),
                None => chunks.join(chunked).await,
            },
        }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        Self::Whole(json)
    }
}

/// [`Value::load`] for a value that may be absent.
pub(crate) async fn load_any(value: Option<&Value>, chunks: &dyn Chunks) -> Result<Option<Json>> {
    match value {
        Some(value) => value.load(chunks).await.map(Some),
        None => Ok(None),
    }
}
