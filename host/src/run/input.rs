//! What one node hands to the next.

use serde::Serialize;

use crate::format::NodeInput;
use crate::model::json::JsonKind;
use crate::{Failure, Json};

#[derive(Serialize)]
struct Message<'a> {
    message: &'a Json,
}

#[derive(Serialize)]
struct Handled<'a> {
    error: &'a Failure,
    input: &'a Json,
}

impl NodeInput {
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
        let quote = |input: &Json| Json::of(&Handled { error, input });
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

    /// One member of [`NodeInput::value`], without joining the layers.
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
