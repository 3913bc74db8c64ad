//! Trusted steps, written as closures in the embedding program.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::step::Outcome;
use crate::sandbox::report::Synced;
use crate::{Context, FailureCode, Json, Limits, StepError};

/// A step that runs outside any sandbox, where a workflow says `native: NAME`.
///
/// The host cannot see what it does, so all that came before it is synced before it starts. Of a node's
/// limits, `time` and `output` apply.
///
/// ```
/// use wasmstep::{Context, Native, StepError};
///
/// let total = Native::new(|prices: Vec<u64>, _: Context| async move {
///     prices.into_iter().try_fold(0, u64::checked_add).ok_or_else(|| StepError::new("too much").permanent())
/// });
/// ```
#[derive(Clone)]
pub struct Native(Arc<Body>);

type Body = dyn Fn(Json, Context) -> BoxFuture<'static, Result<Json, StepError>> + Send + Sync;

impl Native {
    /// Makes a step of an async closure. Take or return [`Json`] to keep a value's exact text.
    pub fn new<I, O, F>(step: impl Fn(I, Context) -> F + Send + Sync + 'static) -> Self
    where
        I: DeserializeOwned,
        O: Serialize,
        F: Future<Output = Result<O, StepError>> + Send + 'static,
    {
        Self(Arc::new(move |input, context| {
            let unfit = |code| move |error: crate::JsonError| StepError::of(code, error.to_string());
            let running = input.to().map(|input| step(input, context)).map_err(unfit(FailureCode::InvalidInput));
            Box::pin(async move { Json::from_value(&running?.await?).map_err(unfit(FailureCode::InvalidOutput)) })
        }))
    }

    pub(super) async fn call(&self, input: Json, context: Context, limits: Limits, _: Synced) -> Outcome {
        let running = AssertUnwindSafe(async { (self.0)(input, context).await }).catch_unwind();
        let failed = |code, message| Outcome::Failed(StepError::of(code, message));
        match tokio::time::timeout(Duration::from_millis(limits.time), running).await {
            Ok(Ok(Ok(output))) if output.as_str().len() as u64 > limits.output => {
                let message = format!("the output is larger than {} bytes; raise `limits.output`", limits.output);
                failed(FailureCode::OutputTooLarge, message)
            }
            Ok(Ok(Ok(output))) => Outcome::Returned(output),
            Ok(Ok(Err(StepError { suspension: Some(payload), .. }))) => Outcome::Suspended(payload),
            Ok(Ok(Err(error))) => Outcome::Failed(error),
            Ok(Err(panic)) => {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                failed(FailureCode::Trap, format!("the step panicked: {}", text.unwrap_or("no message")))
            }
            Err(_) => failed(FailureCode::Timeout, format!("not done after {} ms; raise `limits.time`", limits.time)),
        }
    }
}
