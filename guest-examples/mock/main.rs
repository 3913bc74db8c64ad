//! Serves the mock that the HTTP and `llm` examples call: `cargo run --example mock`.

mod api;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let listener = tokio::net::TcpListener::bind(api::ADDRESS).await?;
    println!("listening on http://{}; run the examples with WASMSTEP_SECRET_API_KEY={}", api::ADDRESS, api::KEY);
    axum::serve(listener, api::router()).await
}
