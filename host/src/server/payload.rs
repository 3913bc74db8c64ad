//! What a call carries beside its path and its query.
#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line sends calls"))]

use std::borrow::Cow;

use axum::extract::{FromRequest, Request};
use bytes::Bytes;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::App;
use super::request::{Body, Upload};
use super::route::{JSON, Route};
use crate::{ErrorCode, Host, Json, Result, Source, Workflow};

/// A media type and a body, or nothing.
pub(crate) type Encoded = Option<(&'static str, Bytes)>;

pub(crate) trait Payload: Sized + Send {
    fn describe(route: Route) -> Route;

    /// Takes it from a request, within the server's limits.
    fn read(request: Request, app: &App) -> impl Future<Output = Result<Self>> + Send;

    fn encode(self) -> Result<Encoded>;
}

impl Payload for () {
    fn describe(route: Route) -> Route {
        route
    }

    async fn read(_: Request, _: &App) -> Result<Self> {
        Ok(())
    }

    fn encode(self) -> Result<Encoded> {
        Ok(None)
    }
}

/// A body that is a JSON object.
pub(crate) trait Fields: Serialize + DeserializeOwned + JsonSchema + Send {
    const IS_OPTIONAL: bool = false;
    /// Whether it may be as large as an upload.
    const HAS_CODE: bool = false;
}

impl<T: Fields> Payload for T {
    fn describe(route: Route) -> Route {
        if T::IS_OPTIONAL { route.optional_body::<T>() } else { route.body::<T>() }
    }

    async fn read(request: Request, app: &App) -> Result<Self> {
        match T::HAS_CODE {
            true => Upload::from_request(request, app).await?.0.fields(),
            false => Body::from_request(request, app).await?.fields(),
        }
    }

    fn encode(self) -> Result<Encoded> {
        as_json(&self)
    }
}

/// A body that is any one value. `IS_ANSWER` says whether a malformed one is `invalid_answer`.
pub(crate) struct Value<const IS_ANSWER: bool>(pub(crate) Json);

impl<const IS_ANSWER: bool> Payload for Value<IS_ANSWER> {
    fn describe(route: Route) -> Route {
        route.body::<Json>()
    }

    async fn read(request: Request, app: &App) -> Result<Self> {
        let code = if IS_ANSWER { ErrorCode::InvalidAnswer } else { ErrorCode::InvalidInput };
        Body::from_request(request, app).await?.value(code).map(Self)
    }

    fn encode(self) -> Result<Encoded> {
        as_json(&self.0)
    }
}

fn as_json(value: &impl Serialize) -> Result<Encoded> {
    let bytes = serde_json::to_vec(value).map_err(|error| ErrorCode::InvalidInput.because(error.to_string()))?;
    Ok(Some((JSON, bytes.into())))
}

/// A workflow's files, which travel as a [`Source`]. Those that a command has loaded are not loaded again.
pub(crate) enum Files {
    Sent(Source),
    Loaded(Workflow),
}

impl Files {
    pub(super) async fn load(self, host: &Host) -> Result<Workflow> {
        match self {
            Self::Sent(source) => host.load(source).await,
            Self::Loaded(workflow) => Ok(workflow),
        }
    }
}

impl Fields for Files {
    const HAS_CODE: bool = true;
}

impl Serialize for Files {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Sent(source) => source.serialize(serializer),
            Self::Loaded(workflow) => workflow.source().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Files {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Source::deserialize(deserializer).map(Self::Sent)
    }
}

impl JsonSchema for Files {
    fn schema_name() -> Cow<'static, str> {
        Source::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Source::json_schema(generator)
    }
}
