//! `web`, and the keys of `security` that concern it.

use std::num::NonZeroUsize;

use hermes_core::AgentBuilder;
use hermes_core::tools::{WebSearch, WebTools};

use super::is_yes;
use super::toolsets::Selection;
use crate::{Check, Health, Home, HomeError};

const HOW_TO_SEARCH: &str = "set SEARXNG_URL, BRAVE_SEARCH_API_KEY or TAVILY_API_KEY in .env";

pub(super) fn apply(
    home: &Home,
    selection: &Selection,
    builder: AgentBuilder,
) -> Result<AgentBuilder, HomeError> {
    let (config, mut web) = (home.config(), fetching(home)?);
    if let Some(chars) = config.get::<NonZeroUsize>("web.extract_char_limit")? {
        web = web.with_max_chars(chars.get());
    }
    match search(home)? {
        Ok(Some(search)) if selection.has("search") => web = web.with_search(search),
        Err(problem) if selection.has("search") => home.warn(problem),
        _ => {}
    }
    if selection.has("web") {
        return Ok(builder.web(web));
    }
    let search = web.tools().into_iter().filter(|tool| tool.spec().name == "web_search");
    Ok(search.fold(builder, AgentBuilder::tool))
}

pub(super) fn check(home: &Home) -> Check {
    match fetching(home).and_then(|_| search(home)) {
        Ok(Ok(Some(search))) => {
            Check::new("web", Health::Ok, format!("web_search is set to use {}", search.name()))
        }
        Ok(Ok(None)) => {
            Check::new("web", Health::Note, "web_search has no service").with_fix(HOW_TO_SEARCH)
        }
        Ok(Err(problem)) => Check::new("web", Health::Warning, problem),
        Err(error) => Check::from_result("web", Err(error)),
    }
}

#[cfg(feature = "cron")]
pub(super) fn how_to_get_search(home: &Home) -> Result<Option<String>, HomeError> {
    Ok(search(home)?.map_or_else(Some, |search| search.is_none().then(|| HOW_TO_SEARCH.into())))
}

pub(super) fn fetching(home: &Home) -> Result<WebTools, HomeError> {
    let config = home.config();
    let from_env = home.env().get("HERMES_ALLOW_PRIVATE_URLS").map(is_yes);
    let private = from_env.or(config.get("security.allow_private_urls")?).unwrap_or(false);
    let mut web = WebTools::new()
        .with_private_addresses(private)
        .with_private_hosts(config.section::<Vec<String>>("security.private_hosts")?);
    if config.section("security.website_blocklist.enabled")? {
        web = web.with_blocked_hosts(
            config.section::<Vec<String>>("security.website_blocklist.domains")?,
        );
        for file in config.section::<Vec<String>>("security.website_blocklist.shared_files")? {
            let list = hermes_files::read_text(home.resolve_path(&file), 16 << 20)
                .map_err(HomeError::file)?;
            let hosts = list.as_str().lines().map(str::trim);
            web = web.with_blocked_hosts(
                hosts.filter(|line| !line.is_empty() && !line.starts_with('#')),
            );
        }
    }
    Ok(web)
}

/// The service that is named, or else the first one with a key. The inner error is a warning.
fn search(home: &Home) -> Result<Result<Option<WebSearch>, String>, HomeError> {
    let (config, env) = (home.config(), home.env());
    let at = |search: WebSearch, variable| match env.get(variable) {
        Some(url) => search.with_base_url(url),
        None => search,
    };
    let tavily =
        env.secret("TAVILY_API_KEY").map(|key| at(WebSearch::tavily(key), "TAVILY_BASE_URL"));
    let searxng = env.get("SEARXNG_URL").map(WebSearch::searxng);
    let brave = env.secret("BRAVE_SEARCH_API_KEY").or_else(|| env.secret("BRAVE_API_KEY"));
    let brave = brave.map(|key| at(WebSearch::brave(key), "BRAVE_SEARCH_BASE_URL"));
    let named = config.get::<String>("web.search_backend")?.or(config.get("web.backend")?);
    let (search, variable) = match named.map(|name| name.trim().to_lowercase()).as_deref() {
        None => return Ok(Ok(tavily.or(searxng).or(brave))),
        Some("tavily") => (tavily, "TAVILY_API_KEY"),
        Some("searxng") => (searxng, "SEARXNG_URL"),
        Some("brave" | "brave-free") => (brave, "BRAVE_SEARCH_API_KEY"),
        Some(other) => {
            return Ok(Err(format!(
                "web_search is off: web.backend `{other}` is not one of searxng, brave and tavily"
            )));
        }
    };
    Ok(search
        .map(Some)
        .ok_or_else(|| format!("web_search is off: its backend needs {variable} in .env")))
}
