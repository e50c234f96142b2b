//! Telegram and who gets in on it, under the original's variables and keys.

use std::net::{IpAddr, Ipv4Addr};

use hermes_gateway::{Access, Chat, GatewayBuilder, Telegram};
use hermes_types::Secret;
use serde::de::DeserializeOwned;

use crate::{Check, Health, Home, HomeError, HomeErrorKind};

/// Each setting may stand in either of two sections.
macro_rules! keys {
    ($($name:literal)*) => {
        &[
            "platforms.telegram.enabled",
            "platforms.telegram.token",
            "platforms.telegram.home_channel",
            $(concat!("telegram.", $name), concat!("platforms.telegram.extra.", $name),)*
        ]
    };
}

pub(crate) const KEYS: &[&str] = keys!(
    "allow_from" "allowed_chats" "allowed_topics" "base_file_url" "base_url" "free_response_chats"
    "group_allow_from" "group_allowed_chats" "ignored_threads" "owner" "proxy_url" "require_mention"
    "unauthorized_dm_behavior"
);

const PLATFORM: &str = "telegram";
const ALLOWED: &str = "TELEGRAM_ALLOWED_USERS";
const WEBHOOK_PORT: u16 = 8443;

fn wrong(message: impl Into<String>) -> HomeError {
    HomeError::new(HomeErrorKind::Config, message)
}

fn configured<T: DeserializeOwned>(home: &Home, name: &str) -> Result<Option<T>, HomeError> {
    let config = home.config();
    let extra = config.get(&format!("platforms.telegram.extra.{name}"))?;
    Ok(config.get(&format!("telegram.{name}"))?.or(extra))
}

fn text(home: &Home, variable: &str, name: &str) -> Result<Option<String>, HomeError> {
    Ok(home.env().get(variable).map(|text| text.trim().to_owned()).or(configured(home, name)?))
}

fn parsed<T: std::str::FromStr>(
    home: &Home,
    variable: &str,
    what: &str,
) -> Result<Option<T>, HomeError> {
    let value = home.env().get(variable).map(|text| text.trim().parse());
    value.transpose().map_err(|_| wrong(format!("{variable}: expected {what}")))
}

fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' '])
        .map(|id| id.trim().trim_matches(['[', ']', '"', '\'']))
        .filter(|id| !id.is_empty())
}

fn ids(home: &Home, variable: &str, name: &str) -> Result<Vec<String>, HomeError> {
    let in_config = configured::<Vec<String>>(home, name)?.unwrap_or_default().join(",");
    let ids: Vec<_> =
        split(home.env().get(variable).unwrap_or(&in_config)).map(str::to_owned).collect();
    if let Some(id) = ids.iter().find(|id| *id != "*" && id.parse::<i64>().is_err()) {
        home.warn(format!("{variable}: `{id}` is not a numeric id, so it matches nobody"));
    }
    Ok(ids)
}

pub(super) fn token(home: &Home) -> Result<Option<Secret>, HomeError> {
    let config = home.config();
    let in_config =
        config.get::<String>("platforms.telegram.token")?.map(|it| Secret::new(it.trim()));
    let is_on = config.get("platforms.telegram.enabled")?.unwrap_or(true);
    Ok(home.env().secret("TELEGRAM_BOT_TOKEN").or(in_config).filter(|_| is_on))
}

/// What two gateways must not have in common.
pub(super) fn identity(home: &Home) -> Result<Option<String>, HomeError> {
    let server = configured::<String>(home, "base_url")?.unwrap_or_default();
    let server = server.to_lowercase().replace("https://api.telegram.org", "");
    let server = server.trim_end_matches('/').trim_end_matches("/bot");
    Ok(token(home)?.map(|token| format!("{server} {}", token.expose())))
}

fn channel(home: &Home) -> Result<Option<Telegram>, HomeError> {
    let Some(token) = token(home)? else { return Ok(None) };
    let needs_mention =
        home.env().switch("TELEGRAM_REQUIRE_MENTION")?.or(configured(home, "require_mention")?);
    let mut builder = Telegram::builder(token)
        .require_mention(needs_mention.unwrap_or(true))
        .free_groups(ids(home, "TELEGRAM_FREE_RESPONSE_CHATS", "free_response_chats")?);
    if let Some(url) = configured::<String>(home, "base_url")? {
        builder = builder.base_url(url);
    }
    if let Some(url) = configured::<String>(home, "base_file_url")? {
        builder = builder.file_url(url);
    }
    if let Some(url) = text(home, "TELEGRAM_PROXY", "proxy_url")? {
        builder = builder.proxy(url);
    }
    if let Some(url) = home.env().get("TELEGRAM_WEBHOOK_URL") {
        let secret = home.env().secret("TELEGRAM_WEBHOOK_SECRET").ok_or_else(|| {
            wrong("a webhook needs TELEGRAM_WEBHOOK_SECRET, or anyone could write as the owner")
        })?;
        let host = parsed::<IpAddr>(home, "TELEGRAM_WEBHOOK_HOST", "an IP address")?;
        let port = parsed(home, "TELEGRAM_WEBHOOK_PORT", "a port")?.unwrap_or(WEBHOOK_PORT);
        builder = builder.webhook(
            url.trim(),
            (host.unwrap_or(Ipv4Addr::LOCALHOST.into()), port).into(),
            secret,
        );
    }
    builder.build().map(Some).map_err(|error| wrong(error.to_string()))
}

fn home_chat(home: &Home) -> Result<Option<Chat>, HomeError> {
    let (env, config) = (home.env(), home.config());
    let (id, thread) = match env.get("TELEGRAM_HOME_CHANNEL") {
        Some(id) => (
            Some(id.trim().to_owned()),
            env.get("TELEGRAM_HOME_CHANNEL_THREAD_ID").map(str::to_owned),
        ),
        None => (
            config.get("platforms.telegram.home_channel.chat_id")?,
            config.get("platforms.telegram.home_channel.thread_id")?,
        ),
    };
    Ok(id.map(|id| thread.into_iter().fold(Chat::new(PLATFORM, id), Chat::with_thread)))
}

fn access(home: &Home) -> Result<Access, HomeError> {
    let mut access = Access::default();
    access.users = ids(home, ALLOWED, "allow_from")?;
    let first = access.users.first().cloned();
    access.users.extend(
        split(home.env().get("GATEWAY_ALLOWED_USERS").unwrap_or_default()).map(str::to_owned),
    );
    access.group_users = ids(home, "TELEGRAM_GROUP_ALLOWED_USERS", "group_allow_from")?;
    access.open_groups = ids(home, "TELEGRAM_GROUP_ALLOWED_CHATS", "group_allowed_chats")?;
    access.only_groups = ids(home, "TELEGRAM_ALLOWED_CHATS", "allowed_chats")?;
    access.only_threads = ids(home, "TELEGRAM_ALLOWED_TOPICS", "allowed_topics")?;
    access.ignored_threads = ids(home, "TELEGRAM_IGNORED_THREADS", "ignored_threads")?;
    access.everyone = access.users.iter().any(|id| id == "*")
        || home.env().switch("TELEGRAM_ALLOW_ALL_USERS")? == Some(true)
        || home.env().switch("GATEWAY_ALLOW_ALL_USERS")? == Some(true);
    access.home = home_chat(home)?;

    let is_user = |id: &String| id.parse::<u64>().is_ok();
    let at_home =
        access.home.as_ref().map(|chat| &chat.chat_id).filter(|id| access.users.contains(id));
    access.owner = match text(home, "TELEGRAM_OWNER_ID", "owner")? {
        Some(id) if is_user(&id) => Some(id),
        Some(id) if id.eq_ignore_ascii_case("none") => None,
        Some(_) => return Err(wrong("TELEGRAM_OWNER_ID: expected a numeric user id, or `none`")),
        None if at_home.is_some_and(is_user) => at_home.cloned(),
        None if access.users.len() == 1 => access.users.first().cloned().filter(is_user),
        None => first.filter(is_user).inspect(|id| {
            home.warn(format!(
                "{id} is first on {ALLOWED}, and so has the owner's notes, history and terminal; \
                 set TELEGRAM_OWNER_ID to confirm or change that"
            ));
        }),
    };

    let key = "unauthorized_dm_behavior";
    access.offer_pairing =
        match configured::<String>(home, key)?.or(home.config().get(key)?).as_deref() {
            None => {
                access.users.is_empty()
                    && access.group_users.is_empty()
                    && access.open_groups.is_empty()
            }
            Some("pair") => true,
            Some("ignore") => false,
            Some(_) => return Err(home.config().invalid(key, "expected pair or ignore")),
        };
    Ok(access)
}

pub(super) fn apply(home: &Home, builder: GatewayBuilder) -> Result<GatewayBuilder, HomeError> {
    Ok(match channel(home)? {
        Some(telegram) => builder.channel(telegram, access(home)?),
        None => builder,
    })
}

/// Who gets in, in words.
pub(super) fn describe(home: &Home) -> Result<String, HomeError> {
    let access = access(home)?;
    let listed = access.users.iter().filter(|id| Some(*id) != access.owner.as_ref()).count();
    let owner = access.owner.map_or_else(
        || "nobody is the owner (set TELEGRAM_OWNER_ID)".into(),
        |id| format!("the owner is {id}"),
    );
    let guests = match (access.everyone, access.offer_pairing) {
        (true, _) => "ANYONE is let in as a guest".into(),
        (false, true) => format!("listed guests: {listed}; strangers get a pairing code"),
        (false, false) => format!("listed guests: {listed}; strangers are ignored"),
    };
    Ok(format!("{owner}; {guests}"))
}

pub(super) async fn check(home: &Home) -> Vec<Check> {
    let Ok(Some(telegram)) = channel(home) else { return Vec::new() };
    let found = async {
        home.pairings().await?.approved().await.map_err(HomeError::other)?;
        let name = telegram.username().await.map_err(HomeError::other)?;
        Ok(format!("@{name}; {}", describe(home)?))
    };
    let mut checks = vec![Check::from_result(PLATFORM, found.await)];
    let is_alone = matches!(super::stores::lease_life(home), Ok(None));
    if is_alone && !home.dir().gateway_status().is_ok_and(|status| status.running) {
        let check =
            Check::new("gateway", Health::Note, "it is not running, so the bot does not answer");
        checks.push(check.with_fix("hermes gateway run"));
    }
    checks
}

impl Home {
    /// Shuts a user out: takes their pairing back, and their id off Telegram's allow-list in
    /// `.env`, where the original copies it. Returns whether they had either.
    pub async fn revoke_user(&self, platform: &str, id: &str) -> Result<bool, HomeError> {
        let access = if platform == PLATFORM { access(self)? } else { Access::default() };
        if access.owner.as_deref() == Some(id) {
            let message =
                format!("{id} is the owner; first name another with TELEGRAM_OWNER_ID, or `none`");
            return Err(HomeError::invalid(message));
        }
        let was_paired =
            self.pairings().await?.revoke(platform, id).await.map_err(HomeError::other)?;
        if !access.users.iter().any(|user| user == id) {
            return Ok(was_paired);
        }
        let in_file = self.env().in_file().find(|(name, _)| *name == ALLOWED);
        match in_file.filter(|(_, list)| split(list).any(|user| user == id)) {
            Some((_, list)) => {
                let others: Vec<_> = split(list).filter(|user| *user != id).collect();
                self.dir().set_env(ALLOWED, &others.join(","))?;
                self.warn(format!("{id} was on {ALLOWED}, which a running gateway reads again only at `hermes gateway restart`"));
                Ok(true)
            }
            None => Err(HomeError::invalid(format!(
                "{id} is still let in by an allow-list in config.yaml or the environment; remove them there"
            ))),
        }
    }
}
