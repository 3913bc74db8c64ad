//! What one node hands to the next.

use serde::{Deserialize, Serialize};

use crate::json::JsonKind;
use crate::{Failure, Json};

/// A node's input. Its two layers are joined only when someone looks, and a sealed step sees only the top.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Handed {
    top: Json,
    under: Option<Json>,
    /// What a sealed step gets in place of `top`, where that quotes an input with both its layers.
    sealed: Option<Json>,
}

#[derive(Serialize)]
struct Message<'a> {
    message: &'a Json,
}

#[derive(Serialize)]
struct Mend<'a> {
    error: &'a Failure,
    input: &'a Json,
}

impl Handed {
    pub(crate) fn bare(value: Json) -> Self {
        Self { top: value, under: None, sealed: None }
    }

    /// What follows from `output`, in a list that lays outputs over `under`, if it does.
    pub(super) fn output(output: &Json, under: Option<&Json>) -> Self {
        match output.kind() {
            JsonKind::Object => Self { under: under.cloned(), ..Self::bare(output.clone()) },
            JsonKind::String => Self { under: under.cloned(), ..Self::bare(Json::of(&Message { message: output })) },
            _ => Self::bare(output.clone()),
        }
    }

    /// What an `onError` gets, where this was the input of the node that failed.
    pub(super) fn with_error(&self, error: &Failure) -> Self {
        let quote = |input: &Json| Json::of(&Mend { error, input });
        let sealed = self.sealed.as_ref().or(self.under.as_ref().and(Some(&self.top)));
        Self { sealed: sealed.map(quote), ..Self::bare(quote(&self.value())) }
    }

    /// `output` itself, unless it only repeats this input: then the two share one copy.
    pub(super) fn share(&self, output: Json) -> Json {
        if output == self.top { self.top.clone() } else { output }
    }

    pub(super) fn seal(&mut self) {
        *self = Self::bare(self.sealed.take().unwrap_or_else(|| self.top.clone()));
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
