use std::time::UNIX_EPOCH;

use hermes_core::memory::{InMemorySessions, NewSession, SessionStore};
use hermes_home::Insights;
use hermes_types::Scope;

#[tokio::test]
async fn only_the_sessions_within_the_scope_are_counted() {
    let store = InMemorySessions::new();
    for user in ["ana", "ben"] {
        store.create(NewSession::new(user, "cli")).await.unwrap();
    }
    for (scope, sessions) in [(Scope::Shared, 2), (Scope::user("ana"), 1)] {
        let insights = Insights::gather(&store, &scope, UNIX_EPOCH, None).await.unwrap();
        assert_eq!(insights.total.sessions, sessions);
    }
}
