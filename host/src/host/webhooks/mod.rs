//! Webhooks: a signed delivery starts one run, however often it is sent.

mod signature;

use std::sync::Arc;

use http::HeaderMap;

use super::Host;
use super::call::check_name;
use crate::engine::{Executor, Operands};
use crate::model::clock;
use crate::model::json::JsonKind;
use crate::sandbox::report::Reporter;
use crate::workflow::plan::{Expr, Signature};
use crate::workflow::units::quoted;
use crate::{Context, Digest, Error, ErrorCode, Json, Result, Run, Workflow};

impl Host {
    /// Starts a run of a deployed workflow from a delivery to its webhook, and returns once that is durable.
    /// A delivery whose run exists returns that run. A sender's ping starts nothing, and returns `None`.
    ///
    /// ```
    /// # use wasmstep::*;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let host = Host::builder(MemoryStore::new()).secret("HOOK", "shared with the sender").build();
    /// let file = "{ id: push, on: { webhook: { verify: github, secret: '${secrets.HOOK}' } }, steps: [{ id: a, wait: {} }] }";
    /// host.deploy(&host.load(Source::memory("push.yaml", file)).await?, "me").await?;
    ///
    /// let unsigned = host.deliver_webhook("push", &http::HeaderMap::new(), b"{}").await;
    /// assert_eq!(unsigned.unwrap_err().code, ErrorCode::Unauthorized);
    /// # Ok(()) }
    /// ```
    pub async fn deliver_webhook(&self, workflow: &str, headers: &HeaderMap, body: &[u8]) -> Result<Option<Run>> {
        let no_hook =
            || ErrorCode::NotFound.because(format!("no workflow {} with a webhook is deployed", quoted(workflow)));
        let workflow = match self.deployed(workflow).await {
            Err(Error { code: ErrorCode::NotFound, .. }) => return Err(no_hook()),
            found => found?,
        };
        let hook = workflow.plan().triggers.webhook.as_ref().ok_or_else(no_hook)?;
        let executor = self.engine.executor(workflow.plan());
        let signed_id = hook.verify.check(&executor.fill(&hook.secret)?, headers, body, clock::now() / 1000)?;
        let input = input_of(hook.verify, body)?;
        if is_ping(hook.verify, headers, &input) {
            return Ok(None);
        }
        let id = match &hook.run_id {
            Some(expr) => evaluate_id(&executor, expr, &workflow, &input).await?,
            None => default_id(&workflow, hook.verify, signed_id, &input),
        };
        match self.start(&workflow, input).id(&id).await {
            // A sender may change a delivery in small ways when it tries again.
            Err(clash @ Error { code: ErrorCode::RunExists, .. }) => {
                let run = Some(self.get(&id).await?).filter(|run| *run.workflow_id == *workflow.id()).ok_or(clash)?;
                tracing::warn!(
                    run = id,
                    workflow = workflow.id(),
                    "a webhook delivery started nothing: its run exists, though its body differs; \
                     if it is another event, have `runId` tell them apart"
                );
                Ok(Some(run))
            }
            started => started.map(Some),
        }
    }
}

/// Whether the sender is only trying the address out.
fn is_ping(sender: Signature, headers: &HeaderMap, input: &Json) -> bool {
    match sender {
        // The header is not signed, so a ping is also known by its body.
        Signature::Github => {
            headers.get("x-github-event").is_some_and(|event| event == "ping")
                || ["zen", "hook_id"].iter().all(|key| input.get(key).is_some())
        }
        Signature::Stripe => input.get("type").is_some_and(|kind| kind == Json::of("v2.core.event_destination.ping")),
        Signature::Standard => false,
    }
}

fn input_of(sender: Signature, body: &[u8]) -> Result<Json> {
    let refuse =
        |cause: &dyn std::fmt::Display| ErrorCode::InvalidInput.because(format!("the body has to be JSON: {cause}"));
    let text = str::from_utf8(body).map_err(|error| refuse(&error))?.trim_start_matches('\u{feff}');
    // Unless it is told otherwise, GitHub sends its JSON as the one field of a form.
    let is_form = sender == Signature::Github && text.starts_with("payload=");
    let field = url::form_urlencoded::parse(body).take(is_form.into()).next();
    Json::parse(field.map_or(text.into(), |(_, json)| json)).map_err(|error| refuse(&error))
}

/// Made only from what is signed, so that nobody can pass a recorded delivery off as a new one.
/// GitHub does not sign its delivery id, so there the body stands in for it.
fn default_id(workflow: &Workflow, sender: Signature, signed_id: Option<&str>, input: &Json) -> String {
    let in_body = || input.get("id").filter(|_| sender == Signature::Stripe)?.to::<String>().ok();
    let hashed = |text: &str| format!("{:.32}", Digest::of(text.as_bytes()).to_string());
    let delivery = match signed_id.map(String::from).or_else(in_body) {
        Some(id) if id.len() <= 100 && check_name("run id", &id).is_ok() => id,
        Some(id) => hashed(&id),
        None => hashed(input.as_str()),
    };
    format!("{:.150}-{delivery}", workflow.id())
}

async fn evaluate_id(executor: &Executor, expr: &Expr, workflow: &Workflow, input: &Json) -> Result<String> {
    let context = Context::outside_run(workflow.id(), input.clone());
    let operands = Operands::of(input.clone());
    // An expression is granted nothing, so it has no effect to wait for, and no run to print to.
    let nobody = Reporter { step: Default::default(), run: Arc::new(drop) };
    let refuse = |cause: String| ErrorCode::InvalidInput.because(format!("the webhook's `runId` {cause}"));
    let id =
        executor.evaluate(expr, operands, context, nobody).await?.map_err(|why| refuse(format!("failed: {why}")))?;
    match id.kind() {
        JsonKind::String => Ok(id.to().unwrap_or_default()),
        JsonKind::Number => Ok(id.to_string()),
        other => Err(refuse(format!("has to give text or a number, and gave {other} for this delivery"))),
    }
}
