//! The least use of hermes-providers that links its default features.

use hermes_providers::{ChatRequest, HttpProvider, ProviderExt};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = HttpProvider::from_env(&std::env::var("MODEL")?)?;
    println!("{}", model.complete(&ChatRequest::new(["Hello"])).await?.message.text());
    Ok(())
}
