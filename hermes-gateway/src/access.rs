//! Who may talk to the agent.

use hermes_core::UserId;

use crate::Chat;

/// Who gets in on one channel. By default nobody does, apart from users who have been paired.
///
/// Everyone but the owner is the guest `PLATFORM:ID`, with notes and conversations of their own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// The id of the agent's owner, who has the same notes, history and tools as in the terminal.
    pub owner: Option<String>,
    /// The ids of guests.
    pub users: Vec<String>,
    /// Anyone at all is a guest.
    pub everyone: bool,
    /// A stranger who writes in private gets a pairing code, in place of silence.
    pub offer_pairing: bool,
    /// The ids of guests who may write only in groups.
    pub group_users: Vec<String>,
    /// The groups in which every member is a guest.
    pub open_groups: Vec<String>,
    /// If not empty, the only groups in which the agent answers.
    pub only_groups: Vec<String>,
    /// If not empty, the only threads of groups in which it answers.
    pub only_threads: Vec<String>,
    /// Threads in which it never answers.
    pub ignored_threads: Vec<String>,
    /// Where reports go that name only the platform, until `/sethome` moves it. By default, the
    /// chat whose id is the owner's.
    pub home: Option<Chat>,
}

impl Access {
    /// Lets in the owner alone.
    pub fn owner(id: impl Into<String>) -> Self {
        Self { owner: Some(id.into()), ..Self::default() }
    }

    /// Also lets in these guests.
    pub fn with_users(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.users.extend(ids.into_iter().map(Into::into));
        self
    }

    /// Whether the agent takes part in `chat` at all.
    pub(crate) fn covers(&self, chat: &Chat) -> bool {
        let in_thread =
            |list: &[String]| chat.thread_id.as_ref().is_some_and(|id| list.contains(id));
        let is_listed = (self.only_groups.is_empty() || self.only_groups.contains(&chat.chat_id))
            && (self.only_threads.is_empty() || in_thread(&self.only_threads));
        !in_thread(&self.ignored_threads) && (is_listed || !chat.is_group)
    }

    /// Whether `sender` gets in without having been paired.
    pub(crate) fn lists(&self, chat: &Chat, sender: &str) -> bool {
        let names = |list: &[String]| list.iter().any(|id| id == sender);
        self.everyone
            || self.owner.as_deref() == Some(sender)
            || names(&self.users)
            || chat.is_group
                && (names(&self.group_users) || self.open_groups.contains(&chat.chat_id))
    }

    pub(crate) fn user(&self, platform: &str, sender: &str) -> UserId {
        match self.owner.as_deref() == Some(sender) {
            true => UserId::owner(),
            false => guest(platform, sender),
        }
    }
}

pub(crate) fn guest(platform: &str, sender: &str) -> UserId {
    UserId::new(format!("{platform}:{sender}"))
}
