//! The least use of hermes-memory that links its default features.

use hermes_memory::{FileMemory, Notebook, SearchQuery, SessionStore, SqliteSessions};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("{}", Notebook::new(FileMemory::open("memories")?).prompt(None).await.text);
    let store: Box<dyn SessionStore> = Box::new(SqliteSessions::open("state.db").await?);
    println!("{:?}", store.search(&hermes_types::Scope::owner(), &SearchQuery::new("tea")).await?);
    Ok(())
}
