//! The conformance suite for [`SessionStore`].

#![allow(clippy::unwrap_used, reason = "the suite fails by panicking")]

mod search;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hermes_types::{
    Image, Message, MessageId, Origin, Reasoning, Role, Scope, SessionId, Text, ToolCall,
    ToolResult, Usage, UserId,
};
use serde_json::{Value, json};

use crate::MemoryErrorKind::{AlreadyExists, Invalid, NotFound, Unsupported};
use crate::{
    Change, Deletion, MemoryError, MemoryErrorKind, ModelCall, NewMessage, NewSession, Parent,
    SearchQuery, SessionQuery, SessionStore, StoredMessage,
};

/// Checks that `store`, which must be empty, keeps the contract of [`SessionStore`]. It needs a
/// tokio runtime with timers.
///
/// Returns the names of the optional methods that were skipped as `Unsupported`.
///
/// # Panics
///
/// On the first rule that the store breaks.
pub async fn check_session_store(store: &dyn SessionStore) -> Vec<&'static str> {
    messages_come_back_exactly(store).await;
    users_are_kept_apart(store).await;
    a_failed_write_changes_nothing(store).await;
    compaction_and_rewinding(store).await;
    details_are_kept(store).await;
    leases_exclude_each_other(store).await;
    listing(store).await;

    let mut skipped = Vec::new();
    if kind(store.search(&Scope::Shared, &SearchQuery::new("any")).await) == Some(Unsupported) {
        skipped.push("search");
    } else {
        search::check(store).await;
    }
    if kind(store.delete(&Scope::Shared, &Deletion::user("nobody")).await) == Some(Unsupported) {
        skipped.push("delete");
    } else {
        deleting(store).await;
    }
    skipped
}

fn kind<T>(result: Result<T, MemoryError>) -> Option<MemoryErrorKind> {
    result.err().map(|error| error.kind())
}

fn day(number: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_700_000_000 + number * 86_400)
}

fn say(text: &str) -> Change {
    Change::Append(Message::user(text).into())
}

fn say_on(number: u64, text: &str) -> Change {
    Change::Append(NewMessage::from(Message::user(text)).with_timestamp(day(number)))
}

fn texts(messages: &[StoredMessage]) -> Vec<String> {
    messages.iter().map(|stored| stored.message.own_text().into()).collect()
}

fn child(user: &str, parent: Parent) -> NewSession {
    NewSession { parent: Some(parent), ..NewSession::new(user, "cli") }
}

async fn change(
    store: &dyn SessionStore,
    id: &SessionId,
    changes: Vec<Change>,
) -> Result<Vec<MessageId>, MemoryError> {
    store.write(&mut store.lock(&Scope::Shared, id).await?, changes).await
}

async fn start(store: &dyn SessionStore, new: NewSession, changes: Vec<Change>) -> SessionId {
    let id = new.id.clone();
    store.create(new).await.unwrap();
    change(store, &id, changes).await.unwrap();
    id
}

async fn listed(store: &dyn SessionStore, scope: &Scope, query: SessionQuery) -> Vec<SessionId> {
    store.list(scope, &query).await.unwrap().into_iter().map(|info| info.id).collect()
}

async fn messages_come_back_exactly(store: &dyn SessionStore) {
    let image = Image::from_base64("image/png", "aGk=");
    let mut thought = Reasoning::new("");
    thought.replay = Some(json!({"signature": "c2ln", "at": [1, 2.5]}));
    let mut call = ToolCall::new("c1", "look", "{not json");
    call.replay = Some("thought signature".into());
    let mut result = ToolResult::error(&call, "cut");
    (result.uncut, result.images) = (Some("all of it".into()), vec![image.clone()]);
    let messages = [
        Message::user("明日の天気 \0 '\"%🙂\r\n").with_author("Ana"),
        Message::user("\0json:[1]"),
        Message::user(""),
        Message::user("own").with_part(Text::injected(" recalled own")),
        Message::user("see").with_part(image).with_part(Text::injected("!")),
        Message::new(Role::Assistant, vec![thought.into(), Text::new("a").into(), call.into()])
            .with_part(Text::new("b"))
            .with_origin(Origin::new("format", "https://example.com", "model")),
        Message::tool(result),
        Message::new(Role::Assistant, Vec::new()),
    ];
    let mut news: Vec<_> =
        messages.map(|message| NewMessage::from(message).with_timestamp(day(1))).into();
    news[5].finish_reason = Some("tool_calls".into());
    news[6].timestamp = day(0);

    let id = start(store, NewSession::new("exact", "cli"), Vec::new()).await;
    let ids = change(store, &id, news.iter().cloned().map(Change::Append).collect()).await.unwrap();
    assert!(ids.len() == news.len() && ids.is_sorted_by(|a, b| a < b), "ids must rise: {ids:?}");
    let expected: Vec<_> =
        ids.into_iter().zip(news).map(|(i, n)| StoredMessage::new(i, n)).collect();
    assert_eq!(store.load(&Scope::user("exact"), &id).await.unwrap().messages, expected);
    assert_eq!(store.transcript(&Scope::user("exact"), &id).await.unwrap(), expected);
}

async fn users_are_kept_apart(store: &dyn SessionStore) {
    let names = ["", "ana", "Ana", "cli:ana", "%", "the owner"];
    let users: Vec<_> = names.map(UserId::from).into_iter().chain([UserId::owner()]).collect();
    for user in &users {
        let title = vec![Change::SetTitle("One title for everyone".into())];
        let id = start(store, NewSession::new(user.clone(), "cli"), title).await;
        let own = store.list(&Scope::user(user.clone()), &SessionQuery::all()).await.unwrap();
        assert_eq!((own.len(), &own[0].user), (1, user), "a user lists only their own sessions");
        assert_eq!(own[0].title.as_deref(), Some("One title for everyone"));
        let _held = store.lock(&Scope::Shared, &id).await.unwrap();
        for other in users.iter().filter(|other| *other != user).cloned().map(Scope::User) {
            assert_eq!(kind(store.load(&other, &id).await), Some(NotFound));
            assert_eq!(kind(store.transcript(&other, &id).await), Some(NotFound));
            assert_eq!(kind(store.lock(&other, &id).await), Some(NotFound));
        }
    }
    assert_eq!(kind(store.load(&Scope::Shared, &"missing".into()).await), Some(NotFound));
}

async fn a_failed_write_changes_nothing(store: &dyn SessionStore) {
    let new = NewSession::new("atomic", "cli");
    let id = start(store, new.clone(), vec![say("kept")]).await;
    assert_eq!(kind(store.create(new).await), Some(AlreadyExists));
    start(store, NewSession::new("atomic", "cli"), vec![Change::SetTitle("Taken".into())]).await;
    let before = store.load(&Scope::Shared, &id).await.unwrap();
    for (bad, expected) in [
        (Change::SetTitle("Taken".into()), AlreadyExists),
        (Change::SetTitle("x".repeat(101)), Invalid),
        (Change::Rewind(MessageId::new(-1)), NotFound),
    ] {
        assert_eq!(kind(change(store, &id, vec![say("lost"), bad]).await), Some(expected));
        assert_eq!(store.load(&Scope::Shared, &id).await.unwrap(), before);
    }
}

async fn compaction_and_rewinding(store: &dyn SessionStore) {
    let id = start(store, NewSession::new("long", "cli"), vec![say("1"), say("2")]).await;
    for (summary, next) in [("first summary", "3"), ("second summary", "4")] {
        let compact = Change::Compact(vec![Message::user(summary), Message::user("2")]);
        assert_eq!(change(store, &id, vec![compact, say(next)]).await.unwrap().len(), 3);
    }
    let undone = change(store, &id, vec![say("5"), say("6")]).await.unwrap();
    change(store, &id, vec![Change::Rewind(undone[0]), say("7")]).await.unwrap();
    let session = store.load(&Scope::Shared, &id).await.unwrap();
    assert_eq!(texts(&session.messages), ["second summary", "2", "4", "7"]);
    assert_eq!(session.info.message_count, 4);
    let transcript = store.transcript(&Scope::Shared, &id).await.unwrap();
    assert_eq!(texts(&transcript), ["1", "2", "3", "4", "7"]);
    let back = vec![Change::Rewind(transcript[2].id), Change::Compact(vec![Message::user("kept")])];
    change(store, &id, back).await.unwrap();
    assert_eq!(texts(&store.load(&Scope::Shared, &id).await.unwrap().messages), ["kept"]);
    assert_eq!(texts(&store.transcript(&Scope::Shared, &id).await.unwrap()), ["1", "2"]);

    let next = start(store, child("long", Parent::Continuation(id.clone())), vec![say("8")]).await;
    assert_eq!(store.load(&Scope::Shared, &id).await.unwrap().info.id, next);
    assert_eq!(listed(store, &Scope::user("long"), SessionQuery::default()).await, [next]);
}

async fn details_are_kept(store: &dyn SessionStore) {
    let mut usage = Usage::new(100, 20).with_cost_usd(0.25);
    (usage.cache_read_tokens, usage.cache_write_tokens, usage.reasoning_tokens) = (60, 10, 5);
    let new = NewSession { cwd: Some("/srv".into()), ..NewSession::new("details", "cli") };
    let changes = vec![
        Change::SetState("kept".into(), json!({"b": 1, "a": [null]})),
        Change::SetState("removed".into(), true.into()),
        Change::SetState("removed".into(), Value::Null),
        Change::AddUsage(ModelCall::new("small", usage)),
        Change::AddUsage(ModelCall::new("small", usage)),
        Change::SetModel("large".into()),
        Change::End("first".into()),
        Change::End("second".into()),
    ];
    let id = start(store, new, changes).await;
    let session = store.load(&Scope::Shared, &id).await.unwrap();
    assert_eq!(
        json!(session.state).to_string(),
        json!({"kept": {"b": 1, "a": [null]}}).to_string()
    );
    usage += usage;
    assert_eq!((session.info.model_calls, session.info.usage), (2, usage));
    let details = [session.info.model, session.info.cwd, session.info.end_reason];
    assert_eq!(details.map(Option::unwrap), ["large", "/srv", "first"]);

    let unpriced = Change::AddUsage(ModelCall::new("large", Usage::new(1, 1)));
    change(store, &id, vec![say("again"), unpriced]).await.unwrap();
    let info = store.load(&Scope::Shared, &id).await.unwrap().info;
    assert_eq!((info.end_reason, info.usage.cost_usd), (None, None));
}

async fn leases_exclude_each_other(store: &dyn SessionStore) {
    let id = start(store, NewSession::new("lease", "cli"), Vec::new()).await;
    let mut lease = store.lock(&Scope::Shared, &id).await.unwrap();
    for change in [say("one"), Change::SetState("key".into(), 1.into())] {
        let before = lease.revision();
        store.write(&mut lease, vec![change]).await.unwrap();
        assert_ne!(lease.revision(), before, "a write must change the revision");
        assert_eq!(store.load(&Scope::Shared, &id).await.unwrap().revision, lease.revision());
    }
    let second = tokio::time::timeout(Duration::from_millis(100), store.lock(&Scope::Shared, &id));
    assert!(second.await.is_err(), "a held session was leased again");
    start(store, NewSession::new("lease", "cli"), vec![say("others are free")]).await;

    let (next, revision) = tokio::join!(store.lock(&Scope::Shared, &id), async move {
        store.write(&mut lease, vec![say("two")]).await.unwrap();
        lease.revision()
    });
    assert_eq!(next.unwrap().revision(), revision, "a new lease must see the last write");
}

async fn listing(store: &dyn SessionStore) {
    let scope = Scope::user("lister");
    let title = Change::SetTitle("Plans".into());
    let late = start(store, NewSession::new("lister", "cli"), vec![say_on(9, "a"), title]).await;
    let early = start(store, NewSession::new("lister", "cron"), vec![say_on(2, "b")]).await;
    let branch = child("lister", Parent::Branch(late.clone()));
    let branch = start(store, branch, vec![say_on(5, "c")]).await;
    let helper = child("lister", Parent::Delegation(late.clone()));
    let helper = start(store, helper, vec![say_on(1, "d")]).await;
    let plain = SessionQuery::default;
    for (query, expected) in [
        (plain(), vec![&late, &branch, &early]),
        (SessionQuery::all(), vec![&late, &branch, &early, &helper]),
        (SessionQuery { limit: 1, offset: 1, ..plain() }, vec![&branch]),
        (SessionQuery { source: Some("cron".into()), ..plain() }, vec![&early]),
        (SessionQuery { source: Some("subagent".into()), ..plain() }, vec![&helper]),
        (SessionQuery { title: Some("Plans".into()), ..plain() }, vec![&late]),
    ] {
        let found = listed(store, &scope, query.clone()).await;
        assert_eq!(found.iter().collect::<Vec<_>>(), expected, "{query:?}");
    }
    let info = store.load(&scope, &branch).await.unwrap().info;
    assert_eq!((info.parent, info.last_active), (Some(Parent::Branch(late.clone())), day(5)));
    let job = start(store, NewSession::new("lister", "cron"), vec![say_on(30, "e")]).await;
    let chats_first = SessionQuery { jobs_last: true, ..plain() };
    let two = listed(store, &scope, SessionQuery { limit: 2, ..chats_first.clone() }).await;
    assert_eq!(two, [late.clone(), branch.clone()], "a newer job must not take a chat's place");
    assert_eq!(listed(store, &scope, chats_first).await, [late, branch, job, early]);
}

async fn deleting(store: &dyn SessionStore) {
    let scope = Scope::user("tidy");
    let mut chain = vec![start(store, NewSession::new("tidy", "cli"), vec![say_on(0, "a")]).await];
    for number in 1..5 {
        let next = child("tidy", Parent::Continuation(chain[chain.len() - 1].clone()));
        chain.push(start(store, next, vec![say_on(number, "more")]).await);
    }
    start(store, child("tidy", Parent::Delegation(chain[4].clone())), vec![say("task")]).await;
    let branch =
        start(store, child("tidy", Parent::Branch(chain[3].clone())), vec![say("b")]).await;

    let pruned = store.delete(&scope, &Deletion::idle_since(day(2), None)).await.unwrap();
    assert_eq!(pruned.len(), 2, "pruning takes the old part of a chain alone");
    assert_eq!(store.load(&scope, &chain[2]).await.unwrap().info.id, chain[4]);

    let conversation = Deletion::conversation(chain[3].clone());
    assert_eq!(kind(store.delete(&Scope::owner(), &conversation).await), Some(NotFound));
    assert_eq!(store.delete(&scope, &conversation).await.unwrap().len(), 4);
    assert_eq!(store.load(&scope, &branch).await.unwrap().info.parent, None);
    assert_eq!(listed(store, &scope, SessionQuery::all()).await, [branch]);

    assert_eq!(store.delete(&Scope::owner(), &Deletion::user("tidy")).await.unwrap(), []);
    assert_eq!(store.delete(&Scope::Shared, &Deletion::user("tidy")).await.unwrap().len(), 1);
    assert_eq!(listed(store, &scope, SessionQuery::all()).await, []);
}
