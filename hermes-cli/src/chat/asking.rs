//! Approvals and questions, carried from the agent to the turn that is on screen.

use hermes_core::async_trait;
use hermes_core::types::{Approval, ApprovalRequest, Approver, Question};
use tokio::sync::{mpsc, oneshot};

use crate::render::{BOLD, DIM, Line, PLAIN, YELLOW};

pub(super) enum Ask {
    Permission(ApprovalRequest, oneshot::Sender<Approval>),
    Question(Question, oneshot::Sender<String>),
}

#[derive(Clone)]
pub(super) struct Asker(pub mpsc::UnboundedSender<Ask>);

#[async_trait]
impl Approver for Asker {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(Ask::Permission(request.clone(), reply));
        answer.await.unwrap_or(Approval::Deny)
    }

    async fn ask(&self, question: &Question) -> Option<String> {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(Ask::Question(question.clone(), reply));
        answer.await.ok()
    }
}

impl Ask {
    /// The whole request: nothing of a command is cut or hidden.
    pub(super) fn lines(&self) -> Vec<Line> {
        let indented = |style, text: &str| Line::new(PLAIN, "  ").hanging().and(style, text);
        let mut lines = Vec::new();
        match self {
            Self::Permission(request, _) => {
                lines.push(
                    Line::new(YELLOW, "? ")
                        .hanging()
                        .and(YELLOW, &format!("Allow this? ({})", request.reason)),
                );
                let visible = |c: char| {
                    if c.is_control() { c.escape_default().collect() } else { c.to_string() }
                };
                let action = request
                    .action
                    .split('\n')
                    .map(|line| line.chars().map(visible).collect::<String>());
                lines.extend(action.map(|line| indented(BOLD, &line)));
                lines.push(indented(
                    DIM,
                    "[y] once  [s] this session  [a] always  [n] no, then Enter",
                ));
            }
            Self::Question(question, _) => {
                lines.extend(
                    question
                        .text
                        .lines()
                        .map(|line| Line::new(YELLOW, "? ").hanging().and(BOLD, line)),
                );
                let choices = question.choices.iter().zip(1..);
                lines.extend(
                    choices.map(|(choice, number)| indented(PLAIN, &format!("{number}. {choice}"))),
                );
            }
        }
        lines
    }

    /// Whether the agent has stopped waiting.
    pub(super) fn has_expired(&self) -> bool {
        match self {
            Self::Permission(_, reply) => reply.is_closed(),
            Self::Question(_, reply) => reply.is_closed(),
        }
    }

    /// Gives the answer and says how it was taken, or comes back if it was not understood.
    pub(super) fn answer(self, typed: &str) -> Result<String, Box<Self>> {
        let typed = typed.trim();
        let (delivered, taken_as) = match self {
            Self::Permission(request, reply) => {
                let (approval, taken_as) = match typed.to_lowercase().as_str() {
                    "y" | "yes" | "o" | "once" => (Approval::Once, "allowed once"),
                    "s" | "session" => (Approval::Session, "allowed for this session"),
                    "a" | "always" => (Approval::Always, "always allowed"),
                    "" | "n" | "no" | "d" | "deny" => (Approval::Deny, "refused"),
                    _ => return Err(Self::Permission(request, reply).into()),
                };
                (reply.send(approval).is_ok(), taken_as)
            }
            Self::Question(..) if typed.is_empty() => (true, "not answered"),
            Self::Question(question, reply) => {
                let chosen = typed
                    .parse::<usize>()
                    .ok()
                    .and_then(|n| question.choices.get(n.checked_sub(1)?));
                let answer = chosen.map_or(typed, String::as_str);
                return Ok(if reply.send(answer.into()).is_ok() { answer } else { EXPIRED }.into());
            }
        };
        Ok(if delivered { taken_as } else { EXPIRED }.into())
    }
}

pub(super) const EXPIRED: &str = "no answer in time, which counts as no";
