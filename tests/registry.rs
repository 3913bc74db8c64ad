//! `run: oci://…` on loopback: against a real registry, which `.ci/languages` installs, and scripted ones.

use std::fs::{self, File};
use std::process::{Child, Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::site::{Site, reply};
use crate::support::{DONE, Project, Reply, SUSPENDED, eventually, guest};

const LOGIN: &str = "tester:secret";
const BCRYPTED_LOGIN: &str = "tester:$2b$04$nhqN44mg0JPAMnP9AAptqe.TUD2iNMJxxvncImlkpHkqF8bYCz3RS";

/// A registry that wants a password, and a project with an empty cache that knows it.
struct Registry {
    project: Project,
    server: Child,
    host: String,
}

impl Registry {
    fn start() -> Self {
        let mut project = Project::new();
        let config = json!({
            "version": "0.1",
            "http": { "addr": "127.0.0.1:0" },
            "storage": { "filesystem": { "rootdirectory": project.path("registry") } },
            "auth": { "htpasswd": { "realm": "test", "path": project.path("htpasswd") } },
        });
        project.write("registry.yml", config.to_string()).write("htpasswd", BCRYPTED_LOGIN);
        let log = File::create(project.path("registry.log")).unwrap();
        let mut server = Command::new("docker-registry");
        server.arg("serve").arg(project.path("registry.yml")).stdout(log.try_clone().unwrap()).stderr(log);
        for (name, folder) in [("XDG_CACHE_HOME", "cache"), ("DOCKER_CONFIG", "docker")] {
            project.env(name, project.path(folder).display().to_string());
        }

        let mut registry = Self { project, server: server.spawn().unwrap(), host: String::new() };
        registry.host = eventually("the registry", || {
            let log = fs::read_to_string(registry.project.path("registry.log")).ok()?;
            Some(log.split_once("listening on ")?.1.split_once('"')?.0.into())
        });
        registry.log_in(LOGIN);
        registry
    }

    fn log_in(&self, login: &str) {
        let auths = json!({ "auths": { &self.host: { "auth": BASE64_STANDARD.encode(login) } } });
        self.project.write("docker/config.json", auths.to_string());
    }

    fn stop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }

    /// Sends a request, and gives the reply's `Location`.
    fn send(&self, method: &str, url: &str, kind: &str, body: &[u8]) -> String {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail-with-body", "--noproxy", "*", "--user", LOGIN, "--request", method, url]);
        curl.args(["--header", &format!("content-type: {kind}"), "--data-binary", "@body"]);
        curl.args(["--write-out", "%header{location}"]).current_dir(self.project.write("body", body).path("."));
        let reply = Reply::from(curl.output().unwrap());
        assert_eq!(reply.status, 0, "{reply:?}");
        reply.stdout
    }

    fn push_blob(&self, kind: &str, bytes: &[u8]) -> Value {
        let octets = "application/octet-stream";
        let upload = self.send("POST", &format!("http://{}/v2/team/step/blobs/uploads/", self.host), octets, b"");
        self.send("PUT", &format!("{upload}&digest={}", digest(bytes)), octets, bytes);
        json!({ "mediaType": kind, "digest": digest(bytes), "size": bytes.len() })
    }

    /// Publishes a layer as `team/step:1.0`, and gives the manifest's digest.
    fn push(&self, kind: &str, layer: &[u8]) -> String {
        let config = self.push_blob("application/vnd.wasm.config.v0+json", br#"{"architecture":"wasm","os":"wasip2"}"#);
        let manifest_type = "application/vnd.oci.image.manifest.v1+json";
        let layers = [self.push_blob(kind, layer)];
        let manifest = json!({ "schemaVersion": 2, "mediaType": manifest_type, "config": config, "layers": layers });
        let manifest = manifest.to_string().into_bytes();
        self.send("PUT", &format!("http://{}/v2/team/step/manifests/1.0", self.host), manifest_type, &manifest);
        digest(&manifest)
    }

    fn run(&self, version: &str, before: &[Value]) -> Reply {
        let pulled = json!({ "id": "pulled", "run": format!("oci://{}/team/step{version}", self.host) });
        self.project.write("flow.json", json!({ "id": "flow", "steps": ([before, &[pulled]].concat()) }).to_string());
        self.project.cli(&["run", "flow.json", "--input", r#"{"n": 1}"#])
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.stop();
    }
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

fn add_one() -> Vec<u8> {
    fs::read(guest("add-one.wasm")).unwrap()
}

#[test]
#[ignore = "needs docker-registry"]
fn a_tag_may_move_but_a_digest_and_a_started_run_keep_their_bytes() {
    let mut registry = Registry::start();
    let pinned = format!("@{}", registry.push("application/wasm", &add_one()));
    assert_eq!(registry.run(":1.0", &[]).json(DONE)["result"], json!({ "n": 2 }));
    let waiting = registry.run(":1.0", &[json!({ "id": "ask", "wait": {} })]).json(SUSPENDED);

    registry.push("application/wasm", &wat::parse_file(guest("empty-object.wat")).unwrap());
    assert_eq!(registry.run(":1.0", &[]).json(DONE)["result"], json!({}));

    registry.stop();
    assert_eq!(registry.run(&pinned, &[]).json(DONE)["result"], json!({ "n": 2 }));
    assert!(registry.run(":1.0", &[]).refused("invalid_workflow").contains("cannot pull"));
    fs::remove_dir_all(registry.project.path("cache")).unwrap();
    let resumed = registry.project.cli(&["resume", waiting["runId"].as_str().unwrap(), "--data", "{}"]);
    assert_eq!(resumed.json(DONE)["result"], json!({ "n": 2 }));
}

#[test]
#[ignore = "needs docker-registry"]
fn what_cannot_be_pulled_is_refused_with_its_cause() {
    let registry = Registry::start();
    let refuses = |version: &str, cause: &str| {
        let message = registry.run(version, &[]).refused("invalid_workflow");
        assert!(message.contains(cause) && !message.contains("secret"), "{message}");
    };
    registry.push("application/vnd.oci.image.layer.v1.tar", b"files");
    refuses(":1.0", "not a component");
    refuses(":2.0", "has no such");
    refuses("@sha256:abc", "write it as");

    let mut component = add_one();
    registry.push("application/wasm", &component);
    let hash = digest(&component).replace("sha256:", "");
    let stored = format!("registry/docker/registry/v2/blobs/sha256/{}/{hash}/data", &hash[..2]);
    component[100] ^= 1;
    registry.project.write(&stored, component);
    refuses(":1.0", "does not match its digest");

    registry.log_in("tester:wrong");
    refuses(":1.0", &format!("docker login {}", registry.host));
}

#[test]
fn an_index_and_a_token_services_troubles_are_named() {
    let index = "application/vnd.oci.image.index.v1+json";
    let error = |code| json!({ "errors": [{ "code": code }] }).to_string();
    for (token, cause) in [
        (reply(200, &[], r#"{"token":"t"}"#), "an index of images"),
        (reply(429, &[], error("TOOMANYREQUESTS")), "too many requests"),
        (reply(503, &[], "down for repairs"), "down for repairs"),
        (reply(401, &[], error("UNAUTHORIZED")), "docker login"),
    ] {
        let site = Site::new(move |request| match request.headers.get("authorization") {
            _ if request.path.starts_with("/token") => token.clone(),
            Some(_) if request.headers["accept"].contains(index) => {
                reply(200, &[], json!({ "schemaVersion": 2, "mediaType": index, "manifests": [] }).to_string())
            }
            Some(_) => reply(404, &[], error("MANIFEST_UNKNOWN")),
            None => {
                let challenge = format!(r#"Bearer realm="http://{}/token""#, request.headers["host"]);
                reply(401, &[("www-authenticate", &challenge)], "")
            }
        });
        let mut project = Project::new();
        project.env("DOCKER_CONFIG", "docker").env("NO_PROXY", "127.0.0.1");
        let step = json!({ "id": "s", "run": format!("oci://127.0.0.1:{}/step:1", site.port) });
        let message = project.run(json!([step]), json!({})).refused("invalid_workflow");
        assert!(message.contains(cause), "{message}");
    }
}
