//! What one node hands to the next.

use serde::{Deserialize, Serialize};

use crate::Json;
use crate::json::JsonKind;

/// A node's input. Its two layers are joined only when someone looks, and a sealed step sees only the top.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Handed {
    top: Json,
    under: Option<Json>,
}

#[derive(Serialize)]
struct Message<'a> {
    message: &'a Json,
}

impl Handed {
    pub(crate) fn bare(value: Json) -> Self {
        Self { top: value, under: None }
    }

    /// What follows from `output`, in a list that lays outputs over `under`, if it does.
    pub(super) fn output(output: &Json, under: Option<&Json>) -> Self {
        match output.kind() {
            JsonKind::Object => Self { top: output.clone(), under: under.cloned() },
            JsonKind::String => Self { top: Json::of(&Message { message: output }), under: under.cloned() },
            _ => Self::bare(output.clone()),
        }
    }

    /// `output` itself, unless it only repeats this input: then the two share one copy.
    pub(super) fn share(&self, output: Json) -> Json {
        if output == self.top { self.top.clone() } else { output }
    }

    pub(super) fn seal(&mut self) {
        self.under = None;
    }

    /// One member of [`Handed::value`], without joining the layers.
    pub(crate) fn get(&self, key: &str) -> Option<Json> {
        self.top.get(key).or_else(|| self.under.as_ref()?.get(key))
    }

    pub(crate) fn is_layered(&self) -> bool {
        self.under.is_some()
    }

    pub(crate) fn value(&self) -> Json {
        self.under.as_ref().map_or_else(|| self.top.clone(), |under| self.top.laid_over(under))
    }
}
