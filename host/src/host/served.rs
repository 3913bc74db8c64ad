//! Deploying the files that servers are started with. A file that has not changed displaces no later deploy.

use serde::{Deserialize, Serialize};

use super::Host;
use super::deployments::{self, Releases};
use super::entries::replace;
use crate::{Digest, Result, Workflow};

/// Followed by a workflow's id; holds its [`Served`].
const PREFIX: &str = "served/";

/// Whom a workflow's history shows as having deployed such a file.
const DEPLOYER: &str = "serve";

const REMEMBERED_FILES: usize = 500;

/// The files of one workflow that servers have had.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Served {
    /// The last that was deployed.
    deployed: Option<Content>,
    /// Each place, and what it held whenever that was new for it. Newest first.
    seen: Vec<(String, Content)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Content {
    version: Digest,
    /// Another release of wasmstep, or another folder, may make another version of the same sources.
    sources: Digest,
}

impl Content {
    fn of(workflow: &Workflow) -> Self {
        let files = workflow.source().into_iter().flat_map(|source| source.files());
        // A registry's tag may move while no file changes.
        let hashes = files.filter(|(name, _)| !name.contains("://")).flat_map(|(_, bytes)| Digest::of(bytes).0);
        Self { version: workflow.version(), sources: Digest::of(&Vec::from_iter(hashes)) }
    }

    fn is(&self, other: &Self) -> bool {
        self.version == other.version || self.sources == other.sources
    }
}

impl Served {
    fn last_at(&self, place: &str) -> Option<&Content> {
        self.seen.iter().find(|(at, _)| at == place).map(|(_, content)| content)
    }

    /// Whether a file is to take the place of what is deployed.
    fn displaces(&self, place: &str, file: &Content, releases: &Releases) -> bool {
        match (self.deployed.filter(|deployed| deployed.is(file)), self.last_at(place)) {
            // It has been deployed, perhaps by another server, and only ever replaces itself.
            (Some(deployed), _) => deployed.version == releases.current.version,
            (None, Some(last)) => !last.is(file),
            // A new machine's copy may be an old one.
            (None, None) => {
                !self.seen.iter().any(|(_, seen)| seen.is(file))
                    && !releases.earlier.iter().any(|release| release.version == file.version)
            }
        }
    }
}

impl Host {
    /// Deploys a server's file if it has changed, or if nothing is deployed. `place` tells it from other servers' files.
    pub(crate) async fn deploy_served(&self, workflow: &Workflow, place: &str) -> Result<()> {
        let (key, file) = (format!("{PREFIX}{}", workflow.id()), Content::of(workflow));
        loop {
            let releases = self.entry::<Releases>(&deployments::key(workflow.id())).await?;
            let before = self.entry::<Served>(&key).await?;
            let mut served = before.as_ref().map(|entry| entry.record.clone()).unwrap_or_default();
            let later = releases.as_ref().map(|entry| &entry.record).filter(|releases| {
                releases.current.version != file.version && !served.displaces(place, &file, releases)
            });
            if !served.last_at(place).is_some_and(|last| last.is(&file)) {
                served.seen.insert(0, (place.into(), file));
                served.seen.truncate(REMEMBERED_FILES);
            }
            let Some(Releases { current, .. }) = later else {
                served.deployed = Some(file);
                let record = vec![replace(&key, before.as_ref(), &served)];
                match self.try_deploy(workflow, DEPLOYER, releases, record).await? {
                    Some(_) => return Ok(()),
                    None => continue,
                }
            };
            if self.engine.store.update(vec![replace(&key, before.as_ref(), &served)]).await? {
                tracing::info!(
                    workflow = workflow.id(), version = %current.version, by = current.deployed_by,
                    "a later deploy stays, as the file is not new; to go back to the file, use `wasmstep deploy`"
                );
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Host, MemoryStore, Source};

    /// Each event is a place, or `deploy`; the workflow that it has; and the one that is deployed afterwards.
    async fn play(events: &[(&str, &str, &str)]) {
        let host = Host::builder(MemoryStore::new()).build();
        for (index, (place, name, deployed)) in events.iter().enumerate() {
            let file = format!("{{id: flow, description: {name}, steps: [{{id: ask, wait: {{}}}}]}}");
            let workflow = host.load(Source::memory("flow.yaml", file)).await.unwrap();
            match *place {
                "deploy" => host.deploy(&workflow, "me").await.map(drop).unwrap(),
                "undeploy" => host.undeploy("flow").await.unwrap(),
                _ => host.deploy_served(&workflow, place).await.unwrap(),
            }
            let found = host.deployment("flow").await.ok().and_then(|deployment| deployment.description);
            assert_eq!(found.unwrap_or_default(), *deployed, "after event {index}");
        }
    }

    #[tokio::test]
    async fn only_a_changed_file_displaces_a_later_deploy() {
        play(&[("a", "one", "one"), ("deploy", "two", "two"), ("a", "one", "two"), ("a", "'one'", "two")]).await;
        play(&[("a", "one", "one"), ("deploy", "two", "two"), ("a", "three", "three"), ("a", "one", "one")]).await;
        play(&[("deploy", "one", "one"), ("a", "one", "one"), ("deploy", "two", "two"), ("a", "one", "two")]).await;
        play(&[("deploy", "one", "one"), ("a", "two", "two"), ("undeploy", "two", ""), ("a", "two", "two")]).await;
    }

    #[tokio::test]
    async fn servers_with_different_files_do_not_take_turns() {
        play(&[
            ("a", "one", "one"),
            ("b", "one", "one"),
            ("a", "two", "two"),
            ("b", "one", "two"),
            ("new", "one", "two"),
            ("deploy", "fix", "fix"),
            ("b", "two", "fix"),
            ("newer", "two", "fix"),
            ("a", "one", "one"),
            ("b", "two", "one"),
            ("newest", "three", "three"),
        ])
        .await;
    }

    #[tokio::test]
    async fn a_store_that_has_no_record_of_files_goes_by_the_history() {
        play(&[("deploy", "one", "one"), ("deploy", "two", "two"), ("a", "one", "two"), ("a", "one", "two")]).await;
    }
}
