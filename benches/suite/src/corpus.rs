//! Generated conversations and skills, the same on every run.

use std::path::Path;
use std::time::{Duration, SystemTime};

use hermes_memory::{Change, NewMessage, NewSession, SessionStore, SqliteSessions};
use hermes_types::{Message, Scope, UserId};

use crate::Outcome;

const VOCABULARY: f64 = 20_000.0;
const SESSION_LENGTH: usize = 50;

/// Words that are put into messages, and the share of messages that get each.
const PLANTED: [(&str, f64); 5] = [
    ("project", 0.35),
    ("invoice", 0.05),
    ("garden", 0.05),
    ("quarterly budget review", 0.002),
    ("zeppelin", 0.0001),
];

/// Said once, a third of the way through a history.
const FACT: &str = "The spare key of the boathouse is under the heron statue.";

pub(crate) struct Texts(fastrand::Rng);

impl Texts {
    pub(crate) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// A made-up word. Frequency falls with rank as in real text, and common words are short.
    fn word(&mut self) -> String {
        const ONSETS: [&str; 16] =
            ["b", "d", "f", "g", "k", "l", "m", "n", "p", "r", "t", "v", "st", "br", "ch", "pl"];
        const RHYMES: [&str; 8] = ["a", "o", "u", "an", "or", "ix", "um", "eth"];
        let (mut rank, mut word) = (VOCABULARY.powf(self.0.f64()) as usize, String::new());
        while rank > 0 {
            word += ONSETS[rank % 16];
            word += RHYMES[rank / 16 % 8];
            rank /= 128;
        }
        word
    }

    pub(crate) fn words(&mut self, count: usize) -> Vec<String> {
        (0..count).map(|_| self.word()).collect()
    }

    /// About 280 characters.
    pub(crate) fn message(&mut self) -> String {
        let count = self.0.usize(15..85);
        let mut words = self.words(count);
        for (planted, share) in PLANTED {
            if self.0.f64() < share {
                words.insert(self.0.usize(..words.len()), planted.into());
            }
        }
        words.join(" ") + "."
    }
}

/// Fills `state.db` with `count` messages, and indexes them.
pub(crate) async fn write_history(home: &Path, count: usize) -> Outcome {
    let store = SqliteSessions::open(home.join("state.db")).await?;
    let mut texts = Texts::new(1);
    let start = SystemTime::now() - Duration::from_secs(count as u64 * 30);
    for first in (0..count).step_by(SESSION_LENGTH) {
        let changes = (first..count.min(first + SESSION_LENGTH)).map(|at| {
            let text = if at == count / 3 { FACT.into() } else { texts.message() };
            let message = if at % 2 == 0 { Message::user(text) } else { Message::assistant(text) };
            let time = start + Duration::from_secs(at as u64 * 30);
            Change::Append(NewMessage::from(message).with_timestamp(time))
        });
        let session = NewSession::new(UserId::owner(), "cli");
        store.create(session.clone()).await?;
        let mut lease = store.lock(&Scope::owner(), &session.id).await?;
        store.write(&mut lease, changes.collect()).await?;
    }
    Ok(store.catch_up().await?)
}

/// Writes `count` skills, in 12 categories.
pub(crate) fn write_skills(home: &Path, count: usize) -> Outcome {
    let mut texts = Texts::new(2);
    for number in 0..count {
        let name = format!("{}-{number}", texts.words(2).join("-"));
        let folder = home.join(format!("skills/category-{}/{name}", number % 12));
        let (description, body) = (texts.words(30).join(" "), texts.words(600).join(" "));
        std::fs::create_dir_all(&folder)?;
        let text = format!("---\nname: {name}\ndescription: {description}\n---\n\n{body}\n");
        std::fs::write(folder.join("SKILL.md"), text)?;
    }
    Ok(())
}
