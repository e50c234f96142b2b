//! The methods that answer at once, with the limits that the Bot API documents.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{BotMessage, FakeTelegram, Fault, Server, parse_telegram_html};

/// When each recent message went, and to which chat.
#[derive(Default)]
pub(super) struct Rates(HashMap<i64, Vec<Instant>>);

impl Rates {
    /// One a second to a chat, with a short burst; 20 a minute to a group; 30 a second in all.
    /// Rates are taken over some seconds, as requests bunch up on a loaded machine.
    fn allow(&mut self, chat: i64) -> bool {
        let within = |times: &Vec<Instant>, seconds| {
            times.iter().rev().take_while(|at| at.elapsed() < Duration::from_secs(seconds)).count()
        };
        let in_all: usize = self.0.values().map(|times| within(times, 3)).sum();
        let times = self.0.entry(chat).or_default();
        let allowed = in_all < 90 && within(times, 3) < 4 && (chat > 0 || within(times, 60) < 20);
        times.extend(allowed.then(Instant::now));
        allowed
    }
}

fn bad(reason: &str) -> Fault {
    Fault::Error(400, format!("Bad Request: {reason}"))
}

fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

fn read_text(parameters: &Value, message: &mut BotMessage) -> Result<(), Fault> {
    message.source = parameters["text"].as_str().unwrap_or_default().into();
    message.text = match parameters["parse_mode"].as_str() {
        None => message.source.clone(),
        Some("HTML") => parse_telegram_html(&message.source)
            .map_err(|why| bad(&format!("can't parse entities: {why}")))?,
        Some(_) => return Err(bad("unsupported parse_mode")),
    };
    if message.text.trim().is_empty() {
        return Err(bad("message text is empty"));
    } else if message.text.encode_utf16().count() > 4096 {
        return Err(bad("message is too long"));
    }
    message.buttons.clear();
    for row in parameters["reply_markup"]["inline_keyboard"].as_array().into_iter().flatten() {
        for button in
            row.as_array().filter(|row| row.len() <= 8).ok_or_else(|| bad("too many buttons"))?
        {
            let [label, data] =
                ["text", "callback_data"].map(|name| button[name].as_str().unwrap_or_default());
            if label.is_empty() || !(1..=64).contains(&data.len()) {
                return Err(bad("BUTTON_DATA_INVALID"));
            }
            message.buttons.push((label.into(), data.into()));
        }
    }
    Ok(())
}

impl Server {
    pub(super) fn answer(
        &mut self,
        method: &str,
        parameters: &Value,
        upload: Option<(String, Vec<u8>)>,
    ) -> Result<Value, Fault> {
        match method {
            "getMe" => Ok(FakeTelegram::bot()),
            "setWebhook" | "deleteWebhook" => {
                self.has_webhook = method == "setWebhook";
                Ok(true.into())
            }
            "setMyCommands" => {
                let is_name = |name: &str| {
                    (1..=32).contains(&name.len())
                        && name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'_'))
                };
                let mut commands = parameters["commands"].as_array().into_iter().flatten();
                let is_valid = commands.all(|it| it["command"].as_str().is_some_and(is_name));
                is_valid.then_some(true.into()).ok_or_else(|| bad("BOT_COMMAND_INVALID"))
            }
            "sendChatAction" => Ok(true.into()),
            "answerCallbackQuery" => {
                match parameters["text"].as_str().unwrap_or_default().chars().count() {
                    0..=200 => Ok(true.into()),
                    _ => Err(bad("MESSAGE_TOO_LONG")),
                }
            }
            "getFile" => {
                let id = parameters["file_id"].as_str().unwrap_or_default();
                match self.files.get(id).map(Vec::len) {
                    None => Err(bad("invalid file_id")),
                    Some(size) if size > 20 << 20 => Err(bad("file is too big")),
                    Some(_) => Ok(json!({"file_id": id, "file_unique_id": id, "file_path": id})),
                }
            }
            "sendMessage" | "sendPhoto" | "sendDocument" | "editMessageText" => {
                let chat = number(&parameters["chat_id"]).ok_or_else(|| bad("chat not found"))?;
                if !self.rates.allow(chat) {
                    return Err(Fault::RetryAfter(1));
                }
                let id = match method {
                    "editMessageText" => self.edit(chat, parameters)?,
                    _ => self.send(method, chat, parameters, upload)?,
                };
                Ok(json!({"message_id": id, "date": 1, "chat": FakeTelegram::chat_json(chat)}))
            }
            _ => Err(Fault::Error(404, "Not Found".into())),
        }
    }

    fn send(
        &mut self,
        method: &str,
        chat: i64,
        parameters: &Value,
        file: Option<(String, Vec<u8>)>,
    ) -> Result<i64, Fault> {
        let thread = number(&parameters["message_thread_id"]);
        let mut message =
            BotMessage { id: self.next_id(), chat, thread, file, ..BotMessage::default() };
        let limit = if method == "sendPhoto" { 10 << 20 } else { 50 << 20 };
        match &message.file {
            _ if method == "sendMessage" => read_text(parameters, &mut message)?,
            Some((_, bytes)) if bytes.len() > limit => {
                return Err(Fault::Error(413, "Request Entity Too Large".into()));
            }
            Some((_, bytes)) if !bytes.is_empty() => {}
            _ => return Err(bad("file must be non-empty")),
        }
        let id = message.id;
        self.messages.push(message);
        Ok(id)
    }

    fn edit(&mut self, chat: i64, parameters: &Value) -> Result<i64, Fault> {
        let id = number(&parameters["message_id"]);
        let old = self.messages.iter_mut().find(|it| it.chat == chat && Some(it.id) == id);
        let old = old.ok_or_else(|| bad("message to edit not found"))?;
        let mut new = old.clone();
        read_text(parameters, &mut new)?;
        if new == *old {
            return Err(bad("message is not modified"));
        }
        *old = new;
        Ok(old.id)
    }
}
