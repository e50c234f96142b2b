//! Every route. The router and the OpenAPI document are both made from this.

use std::sync::LazyLock;

use http::Method;

use super::auth::Access;
use super::native::{
    about, chat, jobs, notes, proposals, runs, search, sessions, skills, stats, versions,
};
use super::openai::{completions, responses};
use super::route::Route;

pub(super) static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    let groups =
        [(Access::Open, open()), (Access::User, for_users()), (Access::Owner, for_owner())];
    let groups = groups.into_iter();
    groups
        .flat_map(|(access, routes)| routes.into_iter().map(move |route| Route { access, ..route }))
        .collect()
});

macro_rules! routes {
    ($($method:ident $path:literal $(+ $header:ident)? => $handler:expr, $summary:literal;)*) => {
        vec![$(
            Route::new(Method::$method, $path, $handler, $summary)$(.reading($header.0, $header.1))?
        ),*]
    };
}

const SESSION: (&str, &str) =
    ("X-Hermes-Session-Id", "Carries on this stored session, or starts it under this id.");
const LAST_EVENT: (&str, &str) = ("Last-Event-ID", "Resumes after the event with this `seq`.");

fn open() -> Vec<Route> {
    routes! {
        GET "/health" => about::health, "Whether the process is alive";
        GET "/v1/health" => about::health, "Whether the process is alive";
    }
}

/// Each handler keeps a guest to their own data.
fn for_users() -> Vec<Route> {
    routes! {
        GET "/openapi.json" => about::openapi, "This document";
        GET "/v1/models" => about::models, "List the agent as a model";
        GET "/v1/models/{id}" => about::model, "Get the agent as a model";
        GET "/v1/capabilities" => about::capabilities, "List what this server offers";
        GET "/v1/skills" => about::skills, "List the skills that the agent is offered";
        GET "/v1/toolsets" => about::toolsets, "List the groups of tools";

        POST "/v1/chat/completions" + SESSION => completions::create, "Run a turn, as a chat completion";
        POST "/v1/responses" => responses::create, "Run a turn, as a response";
        GET "/v1/responses/{id}" => responses::get, "Get a stored response";
        DELETE "/v1/responses/{id}" => responses::delete, "Forget a response; its session stays";

        POST "/v1/runs" => runs::create, "Start a turn that goes on without its client";
        GET "/v1/runs" => runs::list, "List the runs that have not ended";
        GET "/v1/runs/{id}" => runs::get, "Get a run's state";
        GET "/v1/runs/{id}/events" + LAST_EVENT => runs::events, "Follow a run's events";
        POST "/v1/runs/{id}/approval" => runs::approve, "Allow or deny what a run asks to do";
        POST "/v1/runs/{id}/answer" => runs::answer, "Answer a run's question";
        POST "/v1/runs/{id}/stop" => runs::stop, "Cancel a run";

        GET "/api/sessions" => sessions::list, "List sessions, the last active first";
        POST "/api/sessions" => sessions::create, "Start an empty session";
        GET "/api/sessions/{id}" => sessions::get, "Get a session";
        PATCH "/api/sessions/{id}" => sessions::update, "Rename or end a session";
        DELETE "/api/sessions/{id}" => sessions::delete, "Delete a session for good";
        GET "/api/sessions/{id}/messages" => sessions::messages, "Get a session's transcript";
        POST "/api/sessions/{id}/fork" => sessions::fork, "Copy a session";
        POST "/api/sessions/{id}/chat" => chat::send, "Run a turn in a session";
        POST "/api/sessions/{id}/chat/stream" => chat::stream, "Run a turn, and stream its events";
        POST "/api/sessions/{id}/cancel" => chat::cancel, "Cancel a session's runs";
        GET "/api/search" => search::search, "Search past conversations";

        GET "/api/notes/user" => notes::get_user, "Get the notes about a user";
        PUT "/api/notes/user" => notes::put_user, "Replace the notes about a user";

        GET "/api/jobs" => jobs::list, "List scheduled jobs";
        POST "/api/jobs" => jobs::create, "Schedule a job";
        GET "/api/jobs/{id}" => jobs::get, "Get a job, with its runs and last output";
        PATCH "/api/jobs/{id}" => jobs::update, "Change a job";
        DELETE "/api/jobs/{id}" => jobs::delete, "Remove a job";
        POST "/api/jobs/{id}/pause" => jobs::pause, "Pause a job";
        POST "/api/jobs/{id}/resume" => jobs::resume, "Resume a job";
        POST "/api/jobs/{id}/run" => jobs::run, "Have the scheduler run a job now";
    }
}

fn for_owner() -> Vec<Route> {
    routes! {
        GET "/health/detailed" => about::readiness, "Whether the agent and its storage work";
        GET "/metrics" => about::metrics, "Get this process's metrics, for Prometheus";
        GET "/api/stats" => stats::by_day, "Get tokens, cost and skills learnt, by day";
        POST "/api/reload" => about::reload, "Read the config again, for this process";

        GET "/api/notes/memory" => notes::get_shared, "Get the shared notes";
        PUT "/api/notes/memory" => notes::put_shared, "Replace the shared notes";

        GET "/api/skills" => skills::list, "List or search the skills";
        POST "/api/skills" => skills::create, "Create a skill";
        GET "/api/skills/{name}" => skills::get, "Get a skill with its files";
        PUT "/api/skills/{name}" => skills::save, "Write or remove one file of a skill";
        PATCH "/api/skills/{name}" => skills::pin, "Pin or unpin a skill";
        DELETE "/api/skills/{name}" => skills::archive, "Move a skill to the archive";
        GET "/api/skills/{name}/history" => versions::list, "List a skill's versions";
        GET "/api/skills/{name}/history/{version}" => versions::get, "Get a version, with a diff";
        POST "/api/skills/{name}/rollback" => versions::rollback, "Bring a version back";
        GET "/api/skills/{name}/evidence" => versions::evidence, "List a skill's recorded uses";
        POST "/api/skill-validation" => skills::validate, "Check a skill's text without saving it";
        GET "/api/archive" => skills::archived, "List the archived skills";
        POST "/api/archive/{name}/restore" => skills::restore, "Bring an archived skill back";
        GET "/api/proposals" => proposals::list, "List the proposed changes to skills";
        POST "/api/proposals/{id}/accept" => proposals::accept, "Make a proposed change";
        POST "/api/proposals/{id}/reject" => proposals::reject, "Drop a proposal";
    }
}
