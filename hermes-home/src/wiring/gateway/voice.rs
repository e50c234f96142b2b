//! `stt`: the service that transcribes voice notes.

use hermes_gateway::{GatewayBuilder, HttpTranscriber};
use hermes_types::Secret;

use crate::{Home, HomeError};

pub(crate) const KEYS: &[&str] = &[
    "stt.enabled",
    "stt.provider",
    "stt.groq.model",
    "stt.openai.api_key",
    "stt.openai.base_url",
    "stt.openai.model",
];

const OPENAI: &str = "https://api.openai.com/v1";
const GROQ: &str = "https://api.groq.com/openai/v1";

pub(super) fn apply(home: &Home, builder: GatewayBuilder) -> Result<GatewayBuilder, HomeError> {
    let config = home.config();
    if config.get("stt.enabled")? == Some(false) {
        return Ok(builder);
    }
    // Whoever chose another provider, such as `local`, did not choose to send recordings away.
    let transcriber = match config.get::<String>("stt.provider")?.as_deref() {
        None => openai(home)?.or(groq(home)?),
        Some("openai") => openai(home)?,
        Some("groq") => groq(home)?,
        Some(_) => None,
    };
    Ok(transcriber.into_iter().fold(builder, GatewayBuilder::transcriber))
}

fn setting(home: &Home, key: &str, variable: &str) -> Result<Option<String>, HomeError> {
    Ok(home.config().get(key)?.or(home.env().get(variable).map(str::to_owned)))
}

fn openai(home: &Home) -> Result<Option<HttpTranscriber>, HomeError> {
    let url = setting(home, "stt.openai.base_url", "STT_OPENAI_BASE_URL")?;
    let model = setting(home, "stt.openai.model", "STT_OPENAI_MODEL")?;
    let is_openai = url.as_deref().is_none_or(|url| url.trim_end_matches('/') == OPENAI);
    // That key goes only to OpenAI, and only if it is not meant for another server.
    let is_for_openai = is_openai && home.env().get("OPENAI_BASE_URL").is_none();
    let key = setting(home, "stt.openai.api_key", "VOICE_TOOLS_OPENAI_KEY")?.map(Secret::new);
    let key = key.or(home.env().secret("OPENAI_API_KEY").filter(|_| is_for_openai));
    if is_openai && key.is_none() {
        return Ok(None);
    }
    let service = HttpTranscriber::new(
        url.as_deref().unwrap_or(OPENAI),
        model.as_deref().unwrap_or("whisper-1"),
    );
    Ok(Some(key.into_iter().fold(service, HttpTranscriber::with_key)))
}

fn groq(home: &Home) -> Result<Option<HttpTranscriber>, HomeError> {
    let model = setting(home, "stt.groq.model", "STT_GROQ_MODEL")?;
    let url = home.env().get("GROQ_BASE_URL").unwrap_or(GROQ);
    let service = HttpTranscriber::new(url, model.as_deref().unwrap_or("whisper-large-v3-turbo"));
    Ok(home.env().secret("GROQ_API_KEY").map(|key| service.with_key(key)))
}
