//! `wasmstep serve` on a free port, and a blocking client for it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Project, eventually};

/// The operator's token on every server that [`Project::serve`] starts.
pub const TOKEN: &str = "the-operator's-token-in-tests";

static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    #[expect(deprecated, reason = "it is the provider that the host is built with")]
    drop(rustls::crypto::ring::default_provider().install_default());
    let client = Client::builder().tls_certs_only([]).no_proxy().redirect(reqwest::redirect::Policy::none());
    client.pool_idle_timeout(Duration::from_secs(5)).timeout(Duration::from_secs(120)).build().unwrap()
});

impl Project {
    /// Starts `serve` with these further arguments, and returns once it takes calls.
    pub fn serve(&self, args: &[&str]) -> Server {
        Server::start(self.command(&["serve"]).args(args).env("WASMSTEP_TOKEN", TOKEN))
    }
}

/// A server's process, which is killed when this is dropped. It calls the API as the operator.
pub struct Server {
    child: Child,
    log: NamedTempFile,
    api: Api,
}

impl Server {
    /// Starts a `serve` command, on a free port unless it names one.
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.arg("--json").env("WASMSTEP_LISTEN", "127.0.0.1:0");
        let mut child = command.stdout(Stdio::piped()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let url = serde_json::from_str::<Value>(&line).ok().and_then(|it| it["url"].as_str().map(String::from));
        let server = Self { child, log, api: Api { url: url.unwrap_or_default(), token: Some(TOKEN.into()) } };
        assert!(!server.url.is_empty(), "the server did not start: {line}\n{}", server.log());
        server
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What it has written to standard error.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Sends SIGTERM, and returns the exit status.
    pub fn stop(&mut self) -> Option<i32> {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        eventually("the server to stop", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the server's log:\n{:.4000}", self.log());
        }
    }
}

impl std::ops::Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// Calls to a server, with one token or none.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: Option<String>,
}

impl Api {
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    pub fn anonymous(&self) -> Self {
        Self { token: None, ..self.clone() }
    }

    /// Calls with a new token, named after its scope.
    pub fn scoped(&self, scope: &str) -> Self {
        let issued = self.post("/v1/tokens", json!({ "name": scope, "scope": scope })).json(200);
        self.with_token(issued["token"].as_str().unwrap())
    }

    /// A request to add to, and then to pass to [`send`].
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = CLIENT.request(method.parse().unwrap(), format!("{}{path}", self.url));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub fn get(&self, path: &str) -> Response {
        send(self.request("GET", path))
    }

    pub fn delete(&self, path: &str) -> Response {
        send(self.request("DELETE", path))
    }

    pub fn post(&self, path: &str, json: impl ToString) -> Response {
        send(self.request("POST", path).header("content-type", "application/json").body(json.to_string()))
    }

    pub fn put(&self, path: &str, json: impl ToString) -> Response {
        send(self.request("PUT", path).header("content-type", "application/json").body(json.to_string()))
    }

    /// Deploys a workflow that names no other files.
    pub fn deploy(&self, workflow: Value) -> Value {
        let source = wasmstep::Source::memory("flow.json", workflow.to_string());
        self.put(&format!("/v1/workflows/{}", workflow["id"].as_str().unwrap()), json!(source)).json(200)
    }

    /// Starts a run, and returns it once it has ended or been suspended.
    pub fn run(&self, workflow: &str, body: Value) -> Value {
        self.post(&format!("/v1/workflows/{workflow}/runs?wait=90s"), body).json(200)
    }

    /// A run with its steps, once it has ended or been suspended.
    pub fn settled(&self, run: &str) -> Value {
        self.get(&format!("/v1/runs/{run}?wait=90s")).json(200)
    }
}

pub fn send(request: RequestBuilder) -> Response {
    try_send(request).unwrap()
}

/// For a server that may be dying.
pub fn try_send(request: RequestBuilder) -> reqwest::Result<Response> {
    let response = request.send()?;
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    Ok(Response { status, headers, text: String::from_utf8_lossy(&response.bytes()?).into_owned() })
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Response {
    /// The body, of a reply that has to have `status`.
    #[track_caller]
    pub fn text(&self, status: u16) -> &str {
        assert_eq!(self.status, status, "{:.2000}", self.text);
        &self.text
    }

    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        serde_json::from_str(self.text(status)).unwrap()
    }

    /// The message, of a call that has to have been refused so.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) -> String {
        let error = self.json(status)["error"].take();
        assert_eq!(error["code"], code, "{error}");
        error["message"].as_str().unwrap().into()
    }

    /// The data of each server-sent event.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let data = self.text(200).lines().filter_map(|line| line.strip_prefix("data: "));
        data.map(|data| serde_json::from_str(data).unwrap()).collect()
    }
}
