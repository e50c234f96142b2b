//! Messages that answer nobody: from the application, a scheduled job or the `send_message` tool.

use async_trait::async_trait;
use hermes_core::types::{BoxError, ToolPolicy};
use hermes_core::{Tool, ToolContext, ToolError, tool_fn};
use hermes_cron::{Delivery, Job, Report, Target};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::invalid;
use crate::router::{Letter, keys, patiently};
use crate::{Chat, Gateway, GatewayError, GatewayErrorKind, RecordQuery};

const MAX_LISTED_CHATS: usize = 100;

impl Gateway {
    /// Sends Markdown to a chat. While the gateway runs, it joins the chat's outbox, and a refusal
    /// is an error if it comes within ten seconds. Otherwise it
    /// is sent at once. If the platform then cannot be reached, that is an error, and the message
    /// waits in the outbox for the next run.
    pub async fn send(&self, chat: &Chat, markdown: &str) -> Result<(), GatewayError> {
        self.post_and_confirm(Letter::new(chat, markdown), None).await
    }

    /// The chat that `PLATFORM`, `PLATFORM:CHAT` or `PLATFORM:CHAT:THREAD` names. A platform alone
    /// is its home chat.
    pub async fn find_chat(&self, target: &str) -> Result<Chat, GatewayError> {
        let mut parts = target.trim().splitn(3, ':');
        let platform = parts.next().unwrap_or_default().to_lowercase();
        self.door(&platform)?;
        let Some(id) = parts.next() else {
            return self.home_chat(&platform).await?.ok_or_else(|| {
                let fix = "the owner can send /sethome in the chat that should be it";
                let message = format!("{platform} has no home chat; {fix}");
                GatewayError::new(GatewayErrorKind::NotFound, message)
            });
        };
        let chat = parts.fold(Chat::new(platform, id), Chat::with_thread);
        keys::check(&chat, []).map(|()| chat)
    }

    /// The `send_message` tool, in the toolset `messaging`. Guests do not get it by default.
    pub fn send_message_tool(&self) -> impl Tool + use<> {
        let gateway = self.clone();
        let description = "Send a message to another chat. Your reply already reaches this one.";
        let call = move |arguments, context| gateway.clone().call(arguments, context);
        tool_fn("send_message", description, call)
            .with_policy(ToolPolicy::default().with_toolset("messaging").with_owner_only())
    }

    async fn call(self, arguments: Arguments, context: ToolContext) -> Result<Value, ToolError> {
        let Arguments { action, target, message } = arguments;
        if action == Some(Action::List) {
            if !context.user().is_owner() || context.extension::<Chat>().is_some_and(|c| c.is_group)
            {
                return Err(ToolError::denied("Only the owner can list chats, and in private."));
            }
            return self.known_chats().await.map_err(ToolError::failed);
        }
        let (Some(target), Some(message)) = (target, message) else {
            return Err(ToolError::invalid_arguments("Give a `target` and a `message`."));
        };
        let chat = self.find_chat(&target).await.map_err(ToolError::invalid_arguments)?;
        let letter =
            self.with_files(Letter::new(&chat, &message), context.user(), context.session());
        self.post_and_confirm(letter.await, None).await.map_err(ToolError::failed)?;
        Ok(json!({"success": true, "target": keys::lane(&chat)}))
    }

    async fn known_chats(&self) -> Result<Value, GatewayError> {
        let mut chats = Vec::new();
        for record in RecordQuery::new(keys::ROUTES).all(&self.0.store).await? {
            let chat = record.parse::<crate::router::Route>()?.chat;
            chats.push(json!({"target": keys::lane(&chat), "name": chat.chat_name}));
        }
        chats.dedup();
        let total = chats.len();
        chats.truncate(MAX_LISTED_CHATS);
        Ok(
            json!({"platforms": Vec::from_iter(self.0.doors.keys()), "chats": chats, "total": total}),
        )
    }

    fn owner_chat(&self, platform: &str) -> Option<Chat> {
        Some(Chat::new(platform, self.0.doors.get(platform)?.access.owner.as_deref()?))
    }

    async fn home_chat(&self, platform: &str) -> Result<Option<Chat>, GatewayError> {
        match self.0.store.get(&keys::home(platform)).await? {
            Some(record) => record.parse(),
            None => Ok(self.door(platform)?.access.home.clone().or(self.owner_chat(platform))),
        }
    }

    async fn chats_of(&self, target: &Target) -> Result<Vec<Chat>, GatewayError> {
        let mut chats = Vec::new();
        match target {
            Target::Chat(chat) => chats.push(chat.clone()),
            Target::Home(platform) => chats.push(self.find_chat(platform).await?),
            Target::All => {
                for platform in self.0.doors.keys() {
                    chats.extend(self.home_chat(platform).await?);
                }
            }
            Target::Owner => {
                chats.extend(self.0.doors.keys().find_map(|at| self.owner_chat(at)));
                for platform in self.0.doors.keys() {
                    if chats.is_empty() {
                        chats.extend(self.home_chat(platform).await?);
                    }
                }
            }
            other => return Err(invalid(format!("cannot deliver to {other:?}"))),
        }
        Ok(chats)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// `list` shows the known chats.
    action: Option<Action>,
    /// A platform, for its home chat, or `platform:chat_id[:thread_id]`.
    target: Option<String>,
    /// Markdown. A line `MEDIA:/path` attaches a file.
    message: Option<String>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Send,
    List,
}

#[async_trait]
impl Delivery for Gateway {
    /// One target that fails does not keep the report from the others. `MEDIA:` lines stay text,
    /// since the job may have had no right to read files.
    async fn deliver(&self, report: &Report) -> Result<(), BoxError> {
        let mut outcome = Ok(());
        for target in &report.to {
            let sending = async {
                for chat in self.chats_of(target).await? {
                    let letter = Letter::new(&chat, &report.text);
                    self.post_and_confirm(letter, Some(keys::reported(&chat, &report.key))).await?;
                }
                Ok::<_, GatewayError>(())
            };
            let sent = sending.await;
            outcome = outcome.and(sent);
        }
        Ok(outcome?)
    }

    async fn admits(&self, job: &Job) -> Result<bool, BoxError> {
        let guest = job.user.name().and_then(|name| name.split_once(':'));
        let Some((platform, id)) = guest.filter(|(at, _)| self.0.doors.contains_key(*at)) else {
            return Ok(true);
        };
        let origin = job.origin.clone().filter(|chat| chat.platform == platform);
        let chat = origin.unwrap_or_else(|| Chat::new(platform, id));
        Ok(patiently(|| self.identify(&chat, id)).await?.is_some())
    }

    async fn is_owners_alone(&self, target: &Target) -> bool {
        let is_owners = |chat: &Chat| {
            self.owner_chat(&chat.platform).is_some_and(|own| own.chat_id == chat.chat_id)
        };
        self.chats_of(target).await.is_ok_and(|chats| chats.iter().all(is_owners))
    }
}
