//! A shop platform in which each merchant brings its own discount rules, as a plugin in the platform's checkout.
//!
//! `cargo run --example saas` signs two merchants up, has them upload good and bad rules, and bills them.

use serde::Serialize;
use wasmstep::{Host, Json, LogKind, Plugin, PluginKind, Quotas, Source, SqliteStore, TenantSettings, Workflow};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The plugin sees the total and nothing of the buyer. Whatever it does, the sale goes through.
const CHECKOUT: &str = r#"
id: checkout
steps:
  - id: discount
    plugin: discount
    with: "({ total: ctx.input.total })"
    output: { type: object, required: [percent], properties: { percent: { type: number, minimum: 0, maximum: 100 } } }
    limits: { time: 250ms, memory: 64MiB }
    onError:
      - { id: none, js: "return { percent: 0 }" }
  - id: charge
    js: "return ctx.inputData.total * (100 - ctx.input.percent) / 100"
"#;

const BULK_DISCOUNT: &str = "export default ({ input }: { input: { total: number } }) => {
  console.log(`an order of ${input.total}`);
  return { percent: input.total >= 100 ? 10 : 0 };
};";
const WRONG_SHAPE: &str = "export const output = { type: 'string' }; export default () => 'half price';";
const ENDLESS: &str = "export default () => { for (;;); };";

#[derive(Serialize)]
struct Order<'a> {
    buyer: &'a str,
    total: f64,
}

struct Platform {
    host: Host,
    checkout: Workflow,
}

impl Platform {
    async fn open(store: SqliteStore) -> Result<Self> {
        let host = Host::builder(store).build();
        let checkout = host.load(Source::memory("checkout.yaml", CHECKOUT)).await?;
        // Uploads are checked against the workflows that are deployed.
        host.deploy(&checkout, "platform").await?;
        Ok(Self { host, checkout })
    }

    async fn sign_up(&self, merchant: &str, orders_per_day: u64) -> Result {
        let limits = Quotas { runs_per_day: Some(orders_per_day), concurrency: Some(4), ..Quotas::default() };
        self.host.tenant(merchant).put(TenantSettings { limits, http: Vec::new() }).await?;
        Ok(())
    }

    async fn save_rules(&self, merchant: &str, script: &'static str) {
        match self.host.tenant(merchant).upload("discount", Plugin::new(PluginKind::TypeScript, script)).await {
            Ok(_) => println!("{merchant}: the rules are live"),
            Err(refusal) => println!("{merchant}: {refusal}"),
        }
    }

    async fn sell(&self, merchant: &str, total: f64) -> Result {
        let order = Json::from_value(&Order { buyer: "buyer@example.com", total })?;
        match self.host.start(&self.checkout, order).tenant(merchant).settled().await {
            Ok(run) => println!("{merchant}: {total} became {}", run.result.ok_or("the checkout failed")?),
            Err(refusal) => println!("{merchant}: {refusal}"),
        }
        Ok(())
    }

    async fn show_dashboard(&self, merchant: &str) -> Result {
        let tenant = self.host.tenant(merchant);
        let usage = tenant.usage().await?;
        println!("\n{merchant} owes for {} orders, {:.1} ms and {} bytes", usage.runs, usage.cpu_ms, usage.storage);
        for entry in tenant.logs(10).await? {
            let what = if entry.kind == LogKind::Log { "printed" } else { "failed" };
            println!("  {} {what}: {:?}", entry.plugin, entry.message);
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result {
    let folder = tempfile::tempdir()?;
    let platform = Platform::open(SqliteStore::open(folder.path().join("shop.db"))?).await?;

    platform.sign_up("books", 1000).await?;
    platform.save_rules("books", BULK_DISCOUNT).await;
    platform.save_rules("books", WRONG_SHAPE).await;
    platform.sell("books", 200.0).await?;

    platform.sign_up("toys", 2).await?;
    platform.sell("toys", 30.0).await?;
    platform.save_rules("toys", ENDLESS).await;
    platform.sell("toys", 40.0).await?;
    platform.sell("toys", 50.0).await?;

    for merchant in platform.host.tenants().await? {
        platform.show_dashboard(&merchant).await?;
    }
    platform.host.shutdown().await;
    Ok(())
}
