//! The pages' files, compiled in. They hold no data, so they need no login.

use axum::Router;
use axum::extract::OriginalUri;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use http::header::CONTENT_TYPE;

macro_rules! files {
    ($($path:literal)*) => { &[$((concat!("/static/", $path), include_str!(concat!("web/", $path)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "app.js" "icon.svg" "theme.js"
    "lib/api.js" "lib/chart.js" "lib/diff.js" "lib/dom.js" "lib/draft.js" "lib/format.js"
    "lib/icons.js" "lib/markdown.js" "lib/transcript.js" "lib/widgets.js"
    "pages/archive.js" "pages/chat.js" "pages/chat-turn.js" "pages/jobs.js" "pages/login.js" "pages/notes.js"
    "pages/overview.js" "pages/proposals.js" "pages/session.js" "pages/sessions.js"
    "pages/skill.js" "pages/skill-editor.js" "pages/skill-evidence.js" "pages/skill-history.js"
    "pages/skills.js"
    "styles/base.css" "styles/layout.css" "styles/pages.css" "styles/widgets.css"
};

pub(super) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new().route("/", get(index)), |router, &(path, text)| {
        let media_type = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            _ => "image/svg+xml",
        };
        router.route(path, get(async move || ([(CONTENT_TYPE, media_type)], text)))
    })
}

/// Every address in the pages is relative, so where they are mounted must end in a slash.
async fn index(OriginalUri(uri): OriginalUri) -> Response {
    match uri.path().rsplit('/').next().filter(|last| !last.is_empty()) {
        Some(last) => Redirect::temporary(&format!("./{last}/")).into_response(),
        None => Html(include_str!("web/index.html")).into_response(),
    }
}
