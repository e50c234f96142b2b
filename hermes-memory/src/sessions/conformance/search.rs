//! The part of the suite that is about search.

use hermes_types::{Message, Role, Scope, Text, ToolCall, ToolResult, UserId};

use super::{change, child, day, kind, say, say_on, start, texts};
use crate::MemoryErrorKind::Invalid;
use crate::{Change, Deletion, NewSession, Parent, SearchQuery, SessionStore};

/// Every check runs on messages that were just written, and again once the store has caught up.
pub(super) async fn check(store: &dyn SessionStore) {
    for caught_up in [false, true] {
        let subject =
            |name: &str| Subject { store, user: format!("{name} {caught_up}"), caught_up };
        words_and_exact_strings(subject("words")).await;
        answers_and_context(subject("answers")).await;
        filters(subject("filters")).await;
        crowds(subject("crowds")).await;
        only_the_transcript(subject("transcript")).await;
        strength(subject("strength")).await;
    }
    for query in [SearchQuery::new(" "), SearchQuery::new("x".repeat(20_000))] {
        assert_eq!(kind(store.search(&Scope::Shared, &query).await), Some(Invalid));
    }
}

struct Subject<'a> {
    store: &'a dyn SessionStore,
    user: String,
    caught_up: bool,
}

impl Subject<'_> {
    fn scope(&self) -> Scope {
        Scope::user(self.user.as_str())
    }

    async fn session(&self, source: &str, changes: Vec<Change>) -> hermes_types::SessionId {
        start(self.store, NewSession::new(self.user.as_str(), source), changes).await
    }

    async fn find(&self, query: SearchQuery) -> Vec<String> {
        if self.caught_up {
            self.store.catch_up().await.unwrap();
        }
        let hits = self.store.search(&self.scope(), &query).await.unwrap();
        texts(&hits.into_iter().map(|hit| hit.message).collect::<Vec<_>>())
    }

    async fn words(&self, text: &str) -> Vec<String> {
        self.find(SearchQuery::new(text)).await
    }
}

async fn words_and_exact_strings(subject: Subject<'_>) {
    let cases = [
        ("blue-green", "we do blue-green deploys"),
        ("NOTE: retry", "NOTE: retry twice"),
        ("v2.1", "upgrade to v2.1 soon"),
        ("src/lib.rs", "see crates/a/src/lib.rs:40"),
        ("#42", "that closes #42"),
        ("can't", "I can't go"),
        ("75%", "the disk is 75% full"),
        ("ann@example.com", "write to ann@example.com."),
        ("C++", "it is written in C++"),
        ("🗼", "on top 🗼"),
        ("9f3ab", "commit 9f3ab77c"),
        ("kuber*", "moved to Kubernetes"),
        ("\"to be or not\"", "to be or not to be"),
        ("Who was running to the cafe?", "She ran to the CAFÉS"),
        ("会議", "明日の会議は十時です"),
        ("서울", "저는 서울에서 일해요"),
    ];
    let decoys = ["green and blue", "v2 or v1", "lib.rs in src", "42 or 75", "C is not to be"];
    let others = ["我明天去北京出差", "今天的天气很好"];
    let all = cases.iter().map(|(_, text)| *text).chain(decoys).chain(others);
    for text in all {
        subject.session("cli", vec![say(text)]).await;
    }
    for (query, text) in cases {
        assert_eq!(subject.words(query).await.first().map(String::as_str), Some(text), "{query}");
    }
    let mut either = subject.words("北京 OR 天气").await;
    either.sort_by(|a, b| b.cmp(a));
    assert_eq!(either, others);
    assert_eq!(subject.words("blue-red").await, [""; 0], "an exact string is not its parts");
    for odd in ["\"", "a\"b (", "*", "NEAR(", "x:y AND", "' OR 1=1 --", "\0", "\\", "%_", "-"] {
        subject.words(odd).await;
    }
}

async fn answers_and_context(subject: Subject<'_>) {
    let long = format!("{} the boiler pressure {}", "wait ".repeat(200), "end ".repeat(200));
    let said = ["Morning.", "Which colour was the garage painted?", "Teal, in the end.", "Bye."];
    subject.session("cli", said.map(say).into()).await;
    subject.session("cli", vec![say(&long)]).await;
    let by =
        |name: &str| Change::Append(Message::user("I adopted a kitten").with_author(name).into());
    subject.session("cli", vec![by("Noor"), by("Tomas")]).await;

    let found = subject.words("What colour is the garage?").await;
    assert!(found[..2].contains(&said[2].into()), "a reply is found by its question: {found:?}");
    assert_eq!(subject.words("garage").await, [said[1]]);

    let search = async |query| subject.store.search(&subject.scope(), &query).await.unwrap();
    let hits = search(SearchQuery { context: 2, ..SearchQuery::new("garage") }).await;
    assert_eq!(texts(&hits[0].before), said[..1]);
    assert_eq!(texts(&hits[0].after), said[2..]);
    let snippet = search(SearchQuery::new("boilers")).await[0].marked_snippet("[", "]");
    assert!(snippet.len() < 500 && snippet.contains("the [boiler] pressure"), "{snippet}");
    for name in ["Noor", "Tomas"] {
        let hits = search(SearchQuery::new(format!("What did {name} adopt?"))).await;
        assert_eq!(hits[0].message.message.author.as_deref(), Some(name));
    }
}

async fn filters(subject: Subject<'_>) {
    let call = ToolCall::new("1", "terminal", "{}");
    let output = Message::tool(ToolResult::new(&call, r#"{"output":"a\nheron"}"#));
    let early = subject.session("cli", vec![say_on(1, "heron early")]).await;
    subject.session("telegram", vec![say_on(60, "heron late")]).await;
    subject.session("acp", vec![Change::Append(output.clone().into())]).await;
    let helper = child(&subject.user, Parent::Delegation(early));
    start(subject.store, helper, vec![say("heron helper")]).await;
    for stranger in [UserId::owner(), subject.user.to_uppercase().into()] {
        start(subject.store, NewSession::new(stranger, "cli"), vec![say("heron, heron")]).await;
    }

    let heron = || SearchQuery::new("heron");
    assert_eq!(subject.find(heron()).await.len(), 3, "a user finds their own messages alone");
    assert!(subject.store.search(&Scope::Shared, &heron()).await.unwrap().len() >= 5);
    for (query, expected) in [
        (SearchQuery { source: Some("telegram".into()), ..heron() }, "heron late"),
        (SearchQuery { source: Some("subagent".into()), ..heron() }, "heron helper"),
        (SearchQuery { roles: vec![Role::Tool], ..heron() }, &output.own_text()),
        (SearchQuery { until: Some(day(60)), ..heron() }, "heron early"),
        (SearchQuery { since: Some(day(60)), until: Some(day(61)), ..heron() }, "heron late"),
        (SearchQuery::new("heron in November 2023").with_limit(1), "heron early"),
        (
            SearchQuery { asked_at: day(2), ..SearchQuery::new("What did I say yesterday?") },
            "heron early",
        ),
    ] {
        assert_eq!(subject.find(query.clone()).await, [expected], "{query:?}");
    }
}

async fn crowds(subject: Subject<'_>) {
    let human = "I think that the invoice from the plumber, which came last week, was far too high";
    subject.session("cli", vec![say(human)]).await;
    subject.session("cron", vec![say("invoice run"); 100]).await;
    assert_eq!(subject.words("invoice").await[0], human, "jobs rank after people");

    let live = subject.session("cli", vec![say("an invoice that was compacted")]).await;
    let mut changes = vec![Change::Compact(Vec::new())];
    changes.extend(vec![say("invoice"); 500]);
    change(subject.store, &live, changes).await.unwrap();
    let query = SearchQuery::new("invoice").with_limit(3);
    let found = subject.find(SearchQuery { outside_context_of: Some(live), ..query.clone() }).await;
    assert_eq!(found, ["an invoice that was compacted", human, "invoice run"]);
    let found = subject.find(SearchQuery { distinct: true, ..query.clone() }).await;
    assert_eq!(found, ["invoice", "an invoice that was compacted", human]);
    let found = subject.find(SearchQuery { per_session: Some(1), ..query }).await;
    assert_eq!(found, ["invoice", human, "invoice run"]);
}

async fn only_the_transcript(subject: Subject<'_>) {
    let injected = Message::user("otter").with_part(Text::injected(" walrus"));
    let id = subject.session("cli", vec![Change::Append(injected.clone().into())]).await;
    let compact = Change::Compact(vec![Message::user("a walrus summary"), injected]);
    let added = change(subject.store, &id, vec![compact, say("narwhal")]).await.unwrap();
    assert_eq!(subject.words("narwhal").await, ["narwhal"]);
    change(subject.store, &id, vec![Change::Rewind(added[2])]).await.unwrap();
    assert_eq!(subject.words("otter walrus narwhal").await, ["otter"]);
    if subject.store.delete(&subject.scope(), &Deletion::conversation(id)).await.is_ok() {
        assert_eq!(subject.words("otter").await, [""; 0]);
    }
}

async fn strength(subject: Subject<'_>) {
    let facts = [
        "Thanks! By the way, my dog is called Biscuit.",
        "The staging database listens on port 5433.",
        "谢谢！我养了一只猫，它叫小白。",
        "我下个月要搬到杭州去住。",
        "I work at the harbour office.",
        "I like liquorice.",
    ];
    for fact in facts {
        subject.session("cli", vec![say(fact)]).await;
    }
    for (question, expected) in [
        ("What's my dog's name?", &facts[..1]),
        ("Remind me, which port does staging use? Answer in one word.", &facts[1..2]),
        ("我的猫叫什么名字？", &facts[2..3]),
        ("你还记得我要搬到哪个城市吗？", &facts[3..4]),
        ("Where do I work?", &facts[4..5]),
        ("What do I like?", &facts[5..]),
        ("That works, I like it!", &[]),
        ("thanks!", &[]),
        ("ok, by the way: thank you", &[]),
        ("谢谢！", &[]),
        ("Write a limerick about a pirate who sails into port.", &[]),
        ("请写一首关于大海的诗。", &[]),
    ] {
        let query = SearchQuery { min_strength: 0.5, ..SearchQuery::new(question) };
        assert_eq!(subject.find(query).await, expected, "{question}");
    }
}
