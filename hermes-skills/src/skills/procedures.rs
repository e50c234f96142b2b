//! Noticing that a procedure recurs. Only hashes are stored, apart for each user.

use std::collections::BTreeSet;

use hermes_types::SessionId;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::files::sha256;
use crate::{RecordKind, SkillError, Skills};

// The records hold hashes of terms. Other terms would match none of them.
const _: () = assert!(hermes_text::TERMS_VERSION == 1);

const MAX_STEPS: usize = 64;
const MAX_TERMS: usize = 64;
const MAX_REMEMBERED: usize = 200;
const SESSIONS_TO_RECUR: usize = 3;

/// The outline of what one turn did: its steps, and the words of the request and the arguments.
/// Its serialised form is not part of the API.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Procedure {
    steps: Vec<u32>,
    request: BTreeSet<u32>,
    arguments: BTreeSet<u32>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

/// What [`Skills::note_procedure`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recurrence {
    /// Too short, too rare so far, or already reported.
    Nothing,
    /// This is the third session that did it. Each procedure is reported once.
    Recurs,
}

impl Procedure {
    /// With fewer steps than this, it is not remembered. The value may change in any release.
    #[doc(hidden)]
    pub const MIN_STEPS: usize = 3;

    /// A procedure with no steps yet, done for the user's `request`.
    pub fn new(request: &str) -> Self {
        let mut procedure = Self::default();
        add_terms(&mut procedure.request, request);
        procedure
    }

    /// Adds a tool call that worked. Commands of different programs are different steps.
    pub fn push(&mut self, tool: &str, arguments: &Value) {
        let command = arguments["command"].as_str().unwrap_or_default();
        let last = command.rsplit("&&").next().unwrap_or(command);
        let program = last.split_whitespace().next().unwrap_or_default();
        if self.steps.len() < MAX_STEPS {
            self.steps.push(hash(&format!("{tool} {program}")));
        }
        for value in arguments.as_object().into_iter().flat_map(|fields| fields.values()) {
            add_terms(
                &mut self.arguments,
                &value.as_str().map_or_else(|| value.to_string(), Into::into),
            );
        }
    }

    /// Most steps are the same and in the same order, and it is about the same things.
    fn resembles(&self, other: &Self) -> bool {
        let longest = self.steps.len().max(other.steps.len());
        let alike = |a: &BTreeSet<u32>, b: &BTreeSet<u32>| {
            let shared = a.intersection(b).count();
            shared > 0 && shared * 2 > a.len().max(b.len())
        };
        let no_arguments = self.arguments.is_empty() && other.arguments.is_empty();
        common_steps(&self.steps, &other.steps) * 4 >= longest * 3
            && (alike(&self.request, &other.request)
                || alike(&self.arguments, &other.arguments)
                || no_arguments)
    }
}

fn hash(text: &str) -> u32 {
    u32::from_str_radix(&sha256(text)[..8], 16).unwrap_or_default()
}

/// Numbers are what differs between runs, such as dates and versions, so they are left out.
fn add_terms(terms: &mut BTreeSet<u32>, text: &str) {
    let words = hermes_text::keywords(&text[..text.floor_char_boundary(400)]).into_iter();
    let words = words.filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    terms.extend(words.take(MAX_TERMS - terms.len()).map(|word| hash(&word)));
}

/// The length of the longest common subsequence.
fn common_steps(a: &[u32], b: &[u32]) -> usize {
    let mut row = vec![0; b.len() + 1];
    for step in a {
        let above = row.clone();
        for (index, other) in b.iter().enumerate() {
            row[index + 1] =
                (above[index] + usize::from(step == other)).max(above[index + 1]).max(row[index]);
        }
    }
    row[b.len()]
}

#[derive(Default, Serialize, Deserialize)]
struct Seen {
    /// The most recently seen is last.
    procedures: Vec<Sighting>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Sighting {
    procedure: Procedure,
    sessions: BTreeSet<u32>,
    settled: bool,
    #[serde(flatten)]
    other: Map<String, Value>,
}

impl Skills {
    /// Remembers that `session` carried out a procedure of three or more steps.
    pub async fn note_procedure(
        &self,
        procedure: &Procedure,
        session: &SessionId,
    ) -> Result<Recurrence, SkillError> {
        self.sighted(procedure, |seen| {
            if !seen.settled {
                seen.sessions.insert(hash(session.as_str()));
            }
            let recurs = !seen.settled && seen.sessions.len() >= SESSIONS_TO_RECUR;
            seen.settled |= recurs;
            if recurs { Recurrence::Recurs } else { Recurrence::Nothing }
        })
        .await
    }

    /// Remembers that a procedure has a skill, so that it is never reported as recurring.
    pub async fn settle_procedure(&self, procedure: &Procedure) -> Result<(), SkillError> {
        let settle = |seen: &mut Sighting| {
            seen.settled = true;
            Recurrence::Nothing
        };
        self.sighted(procedure, settle).await.map(drop)
    }

    async fn sighted(
        &self,
        procedure: &Procedure,
        change: impl Fn(&mut Sighting) -> Recurrence,
    ) -> Result<Recurrence, SkillError> {
        if procedure.steps.len() < Procedure::MIN_STEPS {
            return Ok(Recurrence::Nothing);
        }
        let key = self.user().name().map_or("owner".into(), sha256);
        self.update(RecordKind::PROCEDURES, &key, |Seen { procedures, .. }: &mut Seen| {
            let mut seen =
                match procedures.iter().position(|seen| seen.procedure.resembles(procedure)) {
                    Some(index) => procedures.remove(index),
                    None => Sighting {
                        procedure: procedure.clone(),
                        sessions: [].into(),
                        settled: false,
                        other: Map::new(),
                    },
                };
            let result = change(&mut seen);
            if procedures.len() >= MAX_REMEMBERED {
                procedures.remove(procedures.iter().position(|seen| !seen.settled).unwrap_or(0));
            }
            procedures.push(seen);
            result
        })
        .await
    }
}
