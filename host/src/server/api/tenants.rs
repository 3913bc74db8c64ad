//! Tenants, which the operator makes, and their plugins, secrets, usage and logs, which they reach themselves.

use axum::extract::{FromRequest, Request, State};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ErrorCode::{InvalidInput, InvalidWorkflow, Overloaded, QuotaExceeded, RunActive, Unavailable};
use crate::server::App;
use crate::server::access::{Caller, Need, OPERATE, READ};
use crate::server::reply::{DONE, Done, Reply, discreet};
use crate::server::request::{Body, Path, Query, Upload};
use crate::server::route::Route;
use crate::{IssuedToken, LogEntry, Plugin, PluginInfo, PluginKind, Result, Scope, TenantInfo, TenantSettings, Usage};

const READ_OWN: Need = Need::TenantOr(Scope::Read);
const CHANGE_OWN: Need = Need::TenantOr(Scope::Operate);

const DEFAULT_LOG_ENTRIES: usize = 1000;

pub(super) fn routes() -> Vec<Route> {
    operator_routes().into_iter().chain(own_routes()).collect()
}

fn operator_routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/v1/tenants", READ, list)
            .named("listTenants", "Lists the tenants, by name.")
            .replies::<TenantList>(200, "All of them."),
        Route::new(Method::PUT, "/v1/tenants/{tenant}", OPERATE, put)
            .named("putTenant", "Makes a tenant, or replaces its rules and quotas.")
            .optional_body::<TenantSettings>()
            .replies::<TenantInfo>(200, "The tenant.")
            .refuses([RunActive]),
        Route::new(Method::GET, "/v1/tenants/{tenant}", READ, get)
            .named("getTenant", "Describes a tenant.")
            .replies::<TenantInfo>(200, "The tenant."),
        Route::new(Method::DELETE, "/v1/tenants/{tenant}", OPERATE, delete)
            .named("deleteTenant", "Cancels a tenant's runs, and removes all that it had.")
            .replies::<Done>(200, "It is gone.")
            .refuses([RunActive]),
        Route::new(Method::POST, "/v1/tenants/{tenant}/tokens", OPERATE, issue_token)
            .named("createTenantToken", "Makes a token for a tenant's plugins, secrets, usage and logs.")
            .optional_body::<NewToken>()
            .replies::<IssuedToken>(200, "The token, with its secret, which is shown only this once."),
    ]
}

fn own_routes() -> Vec<Route> {
    let upload = Route::new(Method::PUT, "/v1/tenants/{tenant}/plugins/{name}", CHANGE_OWN, upload);
    vec![
        Route::new(Method::GET, "/v1/tenants/{tenant}/plugins", READ_OWN, plugins)
            .named("listPlugins", "Lists a tenant's live plugins, by name.")
            .replies::<PluginList>(200, "All of them."),
        PluginKind::ALL
            .into_iter()
            .fold(upload, |route, kind| route.body_as::<String>(kind.media_type()))
            .named("uploadPlugin", "Checks a plugin against every node that names it, and makes it live for new runs.")
            .replies::<PluginInfo>(200, "It is live.")
            .refuses([InvalidWorkflow, QuotaExceeded, Overloaded, Unavailable]),
        Route::new(Method::DELETE, "/v1/tenants/{tenant}/plugins/{name}", CHANGE_OWN, remove_plugin)
            .named("deletePlugin", "Takes a plugin away from new runs. Those under way keep it.")
            .replies::<Done>(200, "It is no longer live."),
        Route::new(Method::GET, "/v1/tenants/{tenant}/secrets", READ_OWN, secrets)
            .named("listSecrets", "Lists the names of a tenant's secrets.")
            .replies::<SecretList>(200, "All of them."),
        Route::new(Method::PUT, "/v1/tenants/{tenant}/secrets/{name}", CHANGE_OWN, set_secret)
            .named("putSecret", "Sets a secret, which is stored encrypted and cannot be read back.")
            .body_as::<String>("text/plain")
            .replies::<Done>(200, "It is set.")
            .refuses([QuotaExceeded, Unavailable]),
        Route::new(Method::DELETE, "/v1/tenants/{tenant}/secrets/{name}", CHANGE_OWN, remove_secret)
            .named("deleteSecret", "Removes a secret.")
            .replies::<Done>(200, "It is gone."),
        Route::new(Method::GET, "/v1/tenants/{tenant}/usage", READ_OWN, usage)
            .named("getUsage", "Says what a tenant has used, in all and day by day.")
            .replies::<Usage>(200, "Its usage."),
        Route::new(Method::GET, "/v1/tenants/{tenant}/logs", READ_OWN, logs)
            .named("getLogs", "Gives what a tenant's plugins printed, and their failures.")
            .query::<HowMany>()
            .replies::<Log>(200, "The newest entries."),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewToken {
    /// A name that no other token has. By default one is made up.
    #[schemars(pattern("^[A-Za-z0-9][A-Za-z0-9._@-]*$"), length(max = 128))]
    name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct HowMany {
    /// At most this many entries, 1,000 by default.
    limit: Option<usize>,
}

/// The names of the tenants.
#[derive(Serialize, JsonSchema)]
struct TenantList {
    tenants: Vec<String>,
}

/// A tenant's live plugins.
#[derive(Serialize, JsonSchema)]
struct PluginList {
    plugins: Vec<PluginInfo>,
}

/// The names of a tenant's secrets.
#[derive(Serialize, JsonSchema)]
struct SecretList {
    secrets: Vec<String>,
}

/// The end of a tenant's log, oldest first.
#[derive(Serialize, JsonSchema)]
struct Log {
    logs: Vec<LogEntry>,
}

async fn list(State(app): State<App>) -> Result<Reply<TenantList>> {
    Ok(Reply(TenantList { tenants: app.host.tenants().await? }))
}

async fn put(State(app): State<App>, Path(tenant): Path<String>, body: Body) -> Result<Reply<TenantInfo>> {
    app.host.tenant(&tenant).put(body.fields()?).await.map(Reply)
}

async fn get(State(app): State<App>, Path(tenant): Path<String>) -> Result<Reply<TenantInfo>> {
    app.host.tenant(&tenant).get().await.map(Reply)
}

async fn delete(State(app): State<App>, caller: Caller, Path(tenant): Path<String>) -> Result<Reply<Done>> {
    app.host.tenant(&tenant).delete().await?;
    tracing::info!(tenant, by = &*caller.token.name, "tenant deleted");
    Ok(DONE)
}

async fn issue_token(
    State(app): State<App>,
    caller: Caller,
    Path(tenant): Path<String>,
    body: Body,
) -> Result<Reply<IssuedToken>> {
    let NewToken { name } = body.fields()?;
    let issued = app.host.tenant(&tenant).issue_token(name.as_deref()).await?;
    tracing::info!(name = &*issued.about.name, tenant, by = &*caller.token.name, "token made");
    Ok(Reply(issued))
}

async fn plugins(State(app): State<App>, Path(tenant): Path<String>) -> Result<Reply<PluginList>> {
    Ok(Reply(PluginList { plugins: app.host.tenant(&tenant).get().await.map_err(discreet)?.plugins }))
}

async fn upload(
    State(app): State<App>,
    Path((tenant, name)): Path<(String, String)>,
    request: Request,
) -> Result<Reply<PluginInfo>> {
    let tenant = app.host.tenant(&tenant);
    // The place comes before the body, which bounds what a tenant can have the server hold.
    let (place, kind) = (tenant.begin_upload().await.map_err(discreet)?, kind_of(request.headers()));
    let Upload(Body(bytes)) = Upload::from_request(request, &app).await?;
    tenant.finish_upload(place, &name, Plugin::new(kind?, bytes)).await.map(Reply).map_err(discreet)
}

fn kind_of(headers: &HeaderMap) -> Result<PluginKind> {
    let media = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next()).unwrap_or_default();
    match media.trim().to_ascii_lowercase().as_str() {
        "application/wasm" => Ok(PluginKind::Component),
        "text/javascript" | "application/javascript" => Ok(PluginKind::JavaScript),
        "text/typescript" | "application/typescript" => Ok(PluginKind::TypeScript),
        _ => Err(InvalidInput.because(
            "say what the plugin is in the header `Content-Type`: application/wasm, text/javascript or text/typescript",
        )),
    }
}

async fn remove_plugin(State(app): State<App>, Path((tenant, name)): Path<(String, String)>) -> Result<Reply<Done>> {
    app.host.tenant(&tenant).remove_plugin(&name).await.map(|()| DONE).map_err(discreet)
}

async fn secrets(State(app): State<App>, Path(tenant): Path<String>) -> Result<Reply<SecretList>> {
    Ok(Reply(SecretList { secrets: app.host.tenant(&tenant).get().await.map_err(discreet)?.secrets }))
}

async fn set_secret(
    State(app): State<App>,
    caller: Caller,
    Path((tenant, name)): Path<(String, String)>,
    body: Body,
) -> Result<Reply<Done>> {
    let value = body.text().map_err(|cause| InvalidInput.because(format!("a secret has to be text, but {cause}")))?;
    // While the body was coming, the tenant's name may have passed to another.
    caller.confirm(&app).await.map_err(discreet)?;
    app.host.tenant(&tenant).set_secret(&name, value).await.map(|()| DONE).map_err(discreet)
}

async fn remove_secret(State(app): State<App>, Path((tenant, name)): Path<(String, String)>) -> Result<Reply<Done>> {
    app.host.tenant(&tenant).remove_secret(&name).await.map(|()| DONE).map_err(discreet)
}

async fn usage(State(app): State<App>, Path(tenant): Path<String>) -> Result<Reply<Usage>> {
    app.host.tenant(&tenant).usage().await.map(Reply).map_err(discreet)
}

async fn logs(
    State(app): State<App>,
    Path(tenant): Path<String>,
    Query(HowMany { limit }): Query<HowMany>,
) -> Result<Reply<Log>> {
    let logs = app.host.tenant(&tenant).logs(limit.unwrap_or(DEFAULT_LOG_ENTRIES)).await.map_err(discreet)?;
    Ok(Reply(Log { logs }))
}
