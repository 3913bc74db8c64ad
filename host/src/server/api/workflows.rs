//! Deploying workflows, and looking at them.

use axum::extract::State;
use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::server::App;
use crate::server::access::{Caller, OPERATE, READ};
use crate::server::reply::{DONE, Done, Reply};
use crate::server::request::{Path, Query, Upload};
use crate::server::route::Route;
use crate::workflow::units::quoted;
use crate::{Deployment, Digest, ErrorCode, Json, Outline, Preview, Result, Source};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::PUT, "/v1/workflows/{workflow}", OPERATE, deploy)
            .named("deployWorkflow", "Deploys a version. Runs that have begun end on their own.")
            .query::<How>()
            .body::<Source>()
            .replies::<Preview>(200, "What it changed, or in a dry run would change.")
            .refuses([ErrorCode::InvalidWorkflow, ErrorCode::Unavailable]),
        Route::new(Method::GET, "/v1/workflows", READ, list)
            .named("listWorkflows", "Lists the deployed workflows, by id.")
            .replies::<WorkflowList>(200, "All of them."),
        Route::new(Method::GET, "/v1/workflows/{workflow}", READ, get)
            .named("getWorkflow", "Describes a deployed workflow.")
            .replies::<WorkflowDetail>(200, "The workflow."),
        Route::new(Method::GET, "/v1/workflows/{workflow}/versions/{version}", READ, version)
            .named("getVersion", "Describes a version that is deployed, or that a run is pinned to.")
            .replies::<Version>(200, "The version."),
        Route::new(Method::DELETE, "/v1/workflows/{workflow}", OPERATE, undeploy)
            .named("undeployWorkflow", "Stops a workflow from being started, by its triggers too. Its runs go on.")
            .replies::<Done>(200, "It is no longer deployed."),
    ]
}

// A misspelt `dryRun` must not deploy.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct How {
    /// Checks the files and says what would change, but deploys nothing.
    dry_run: Option<bool>,
}

/// The deployed workflows.
#[derive(Serialize, JsonSchema)]
struct WorkflowList {
    workflows: Vec<Deployment>,
}

/// A deployed workflow, with its nodes.
#[derive(Serialize, JsonSchema)]
struct WorkflowDetail {
    #[serde(flatten)]
    deployment: Deployment,
    /// The JSON Schema of its input.
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Json>,
    outline: Outline,
}

/// One version of a workflow.
#[derive(Serialize, JsonSchema)]
struct Version {
    id: String,
    version: Digest,
    outline: Outline,
}

async fn deploy(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<String>,
    Query(How { dry_run }): Query<How>,
    Upload(body): Upload,
) -> Result<Reply<Preview>> {
    let source = body.fields()?;
    drop(body);
    let workflow = app.host.load(source).await?;
    if workflow.id() != id {
        let message =
            format!("the file's id is {}, not {}; put it at that id's path", quoted(workflow.id()), quoted(&id));
        return Err(ErrorCode::InvalidWorkflow.because(message));
    }
    let preview = app.host.preview(&workflow).await?;
    if dry_run != Some(true) {
        app.host.deploy(&workflow, &caller.token.name).await?;
    }
    Ok(Reply(preview))
}

async fn list(State(app): State<App>) -> Result<Reply<WorkflowList>> {
    Ok(Reply(WorkflowList { workflows: app.host.deployments().await? }))
}

async fn get(State(app): State<App>, Path(id): Path<String>) -> Result<Reply<WorkflowDetail>> {
    let deployment = app.host.deployment(&id).await?;
    let outline = app.host.outline(deployment.current.version).await?;
    Ok(Reply(WorkflowDetail { deployment, input: outline.schemas.get("input").cloned(), outline }))
}

async fn version(State(app): State<App>, Path((id, version)): Path<(String, Digest)>) -> Result<Reply<Version>> {
    let outline = app.host.outline(version).await?;
    if outline.id != id {
        return Err(ErrorCode::NotFound.because(format!("{version} is no version of {}", quoted(&id))));
    }
    Ok(Reply(Version { id, version, outline }))
}

async fn undeploy(State(app): State<App>, caller: Caller, Path(id): Path<String>) -> Result<Reply<Done>> {
    app.host.undeploy(&id).await?;
    tracing::info!(workflow = id, by = &*caller.token.name, "undeployed");
    Ok(DONE)
}
