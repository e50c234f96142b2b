//! From `config.yaml` to the request that reaches a server.

use hermes_core::providers::{ChatRequest, ProviderExt};
use hermes_home::{Home, HomeErrorKind, RunOptions};
use hermes_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::{open, scratch};

const ENV: &str = "OPENAI_API_KEY=openai-key\nANTHROPIC_API_KEY=anthropic-key\nLAB_KEY=lab-key\n";

fn home(config: &str) -> (tempfile::TempDir, Home) {
    let dir = scratch(&[("config.yaml", config), (".env", ENV)]);
    let home = open(&dir).unwrap();
    (dir, home)
}

fn flags(provider: &str, model: &str) -> RunOptions {
    let mut options = RunOptions::default();
    (options.provider, options.model) = (Some(provider.into()), Some(model.into()));
    options
}

fn chatty() -> ModelServer {
    ModelServer::from_fn(|_| Reply::text("Hi").with_usage(1000, 100))
}

/// The model and the key that reach `server`.
async fn sent(server: &ModelServer, home: &Home, options: &RunOptions) -> (String, Option<String>) {
    home.provider(options).unwrap().complete(&ChatRequest::new(["Hello"])).await.unwrap();
    let model = server.requests().pop().unwrap()["model"].as_str().unwrap().to_owned();
    let key = server.authorizations().pop().unwrap();
    (model, key.map(|key| key.replace("Bearer ", "")))
}

#[tokio::test]
async fn every_spelling_reaches_the_server_with_its_own_key_and_no_other() {
    let server = chatty();
    for (config, key) in [
        ("model: {provider: custom, base_url: URL, default: m}", None),
        ("model: m\nprovider: Custom\nbase_url: URL/", None),
        ("model: {api_base: URL, name: m, api: '${LAB_KEY}'}", Some("lab-key")),
        ("model: {base_url: URL, default: m, model: stale, api_key: '${UNSET}'}", None),
        ("model: {provider: openai, base_url: URL, default: openai/m}", Some("openai-key")),
        (
            "model: {provider: 'custom:My Lab'}\ncustom_providers: [{name: my-lab, base_url: URL, key_env: LAB_KEY, model: m}]",
            Some("lab-key"),
        ),
        (
            "model: {provider: lab, default: m, base_url: 'http://stale.invalid', api_key: stale}\nproviders: {lab: {api: URL, apiKey: own}}",
            Some("own"),
        ),
    ] {
        let (_dir, home) = home(&config.replace("URL", server.base_url()));
        assert_eq!(
            sent(&server, &home, &RunOptions::default()).await,
            ("m".into(), key.map(Into::into)),
            "{config}"
        );
    }
}

#[tokio::test]
async fn a_flag_for_another_provider_leaves_the_configured_address_and_key_behind() {
    let (main, lab) = (chatty(), chatty());
    let (_dir, home) = home(&format!(
        "model: {{provider: custom, base_url: {}, default: m, api_key: main-key}}\nproviders: {{lab: {{url: {}, default_model: lab-model}}}}",
        main.base_url(),
        lab.base_url()
    ));
    assert_eq!(
        sent(&main, &home, &flags("custom", "other")).await,
        ("other".into(), Some("main-key".into()))
    );
    assert_eq!(sent(&lab, &home, &flags("lab", "")).await, ("lab-model".into(), None));
    let error = home.provider(&flags("labb", "m")).err().unwrap();
    assert!(
        error.kind() == HomeErrorKind::Invalid && error.to_string().contains("custom:lab"),
        "{error}"
    );
}

#[tokio::test]
async fn the_provider_or_the_api_mode_picks_the_format() {
    let server = chatty();
    let root = server.base_url().trim_end_matches("/v1");
    for (settings, base) in [
        ("provider: anthropic, api_mode: chat_completions", "/v1"),
        ("provider: gemini", "/v1beta"),
        ("provider: ollama", "/api"),
        ("provider: custom, api_mode: anthropic_messages", "/v1"),
    ] {
        let (_dir, home) = home(&format!("model: {{{settings}, base_url: {root}, default: m}}"));
        let error = home
            .provider(&RunOptions::default())
            .unwrap()
            .complete(&ChatRequest::new(["Hi"]))
            .await
            .unwrap_err();
        assert!(error.to_string().starts_with(&format!("{root}{base}: status 404")), "{error}");
    }
}

#[test]
fn a_provider_is_found_from_the_models_name_or_a_key() {
    for (config, more_env, provider, model) in [
        ("model: anthropic/claude-opus-4.6", "", "anthropic", "claude-opus-4-6"),
        (
            "model: anthropic/claude-opus-4.6",
            "OPENROUTER_API_KEY=k",
            "openrouter",
            "anthropic/claude-opus-4.6",
        ),
        ("model: ollama/qwen3:4b", "OPENROUTER_API_KEY=k", "ollama", "qwen3:4b"),
        (
            "model: {default: gpt-5, provider: auto}",
            "HERMES_INFERENCE_PROVIDER=openai",
            "openai",
            "gpt-5",
        ),
        ("model: gpt-5", "", "openai", "gpt-5"),
    ] {
        let dir = scratch(&[("config.yaml", config), (".env", &format!("{ENV}{more_env}"))]);
        let (home, options) = (open(&dir).unwrap(), RunOptions::default());
        assert_eq!(home.provider_name(&options).unwrap(), provider);
        assert_eq!(home.provider(&options).unwrap().model().name, model);
    }
    assert_eq!(
        home("").1.provider(&RunOptions::default()).err().unwrap().kind(),
        HomeErrorKind::NotSetUp
    );
}

#[test]
fn a_wrong_setting_is_named_with_its_line() {
    let custom = "model:\n  provider: custom\n  default: m\n  base_url: http://localhost:1\n";
    for (config, words) in [
        (
            "model:\n  default: m\n  provider: antropic".into(),
            "line 3: `model.provider`: unknown provider",
        ),
        ("model:\n  default: m\n  provider: custom".into(), "needs a `base_url`"),
        ("model:\n  default: m\n  base_url: localhost:8080".into(), "line 3: `model.base_url`"),
        ("model:\n  provider: groq".into(), "set `model.default`"),
        ("model:\n  provider: groq\n  default: m".into(), "set GROQ_API_KEY in"),
        (format!("{custom}  api_mode: bedrock_converse"), "line 5: `model.api_mode`"),
        (format!("{custom}  context_length: 0"), "line 5: `model.context_length`"),
        (format!("{custom}  temperature: 7"), "line 5: `model.temperature`"),
        (format!("{custom}  price: {{input: -1, output: 1}}"), "line 5: `model.price`"),
        (format!("{custom}  stale_timeout_seconds: 0"), "line 5: `model.stale_timeout_seconds`"),
        (format!("{custom}agent:\n  reasoning_effort: hihg"), "line 6: `agent.reasoning_effort`"),
        (
            format!("{custom}fallback_providers:\n  - max_tokens: many"),
            "line 6: `fallback_providers[0].max_tokens`",
        ),
    ] {
        let error = home(&config).1.provider(&RunOptions::default()).err().unwrap();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn settings_reach_the_request_and_the_price_gives_a_cost() {
    let server = chatty();
    let (_dir, home) = home(&format!(
        "model: {{provider: lab, default: m.1, temperature: 0, max_tokens: 99, price: {{input: 2, output: 10}}}}\n\
         agent: {{reasoning_effort: off}}\n\
         providers: {{lab: {{api: {}, extra_body: {{seed: 1}}, models: {{m.1: {{context_length: 4096}}}}}}}}",
        server.base_url()
    ));
    let provider = home.provider(&RunOptions::default()).unwrap();
    let reply = provider.complete(&ChatRequest::new(["Hello"])).await.unwrap();
    assert_eq!((reply.usage.cost_usd, provider.model().context_length), (Some(0.003), Some(4096)));
    let body = &server.requests()[0];
    let fields =
        ["temperature", "max_tokens", "reasoning_effort", "seed"].map(|field| &body[field]);
    assert_eq!(json!(fields), json!([0.0, 99, "none", 1]));
}

#[tokio::test]
async fn keys_are_tried_in_turn_and_then_the_fallbacks_that_can_be_used() {
    let (main, backup) = (ModelServer::from_fn(|_| Reply::error(429, "slow down")), chatty());
    let config = format!(
        "model: {{provider: openai, base_url: {0}, default: m, api_keys: [one, two]}}\n\
         agent: {{api_max_retries: 0}}\n\
         fallback_providers: [{{provider: groq, model: keyless}}]\n\
         fallback_model: {{provider: custom, model: small, base_url: {1}, key_env: LAB_KEY}}",
        main.base_url(),
        backup.base_url()
    );
    let entry = |key, url| json!({"auth_type": "api_key", "source": "manual", "access_token": key, "base_url": url});
    let pool = [entry("three", main.base_url()), entry("for-another-address", backup.base_url())];
    let auth = json!({"credential_pool": {"openai": pool}}).to_string();
    let dir = scratch(&[("config.yaml", &config), (".env", ENV), ("auth.json", &auth)]);
    let home = open(&dir).unwrap();

    assert_eq!(
        sent(&backup, &home, &RunOptions::default()).await,
        ("small".into(), Some("lab-key".into()))
    );
    assert_eq!(
        main.authorizations(),
        ["one", "two", "three"].map(|key| Some(format!("Bearer {key}")))
    );
    let warnings = home.take_warnings();
    assert!(
        matches!(&warnings[..], [only] if only.contains("`fallback_providers[0]` is left out")),
        "{warnings:?}"
    );
}

#[tokio::test]
async fn a_sub_agent_runs_on_the_model_that_delegation_names() {
    let server = ModelServer::new([
        Reply::call("delegate_task", json!({"goal": "Count"})),
        "Three".into(),
        "Done".into(),
    ]);
    let (dir, home) = home(&format!(
        "model: {{base_url: {}, default: large, api_key: main-key}}\ndelegation: {{model: small, provider: ''}}",
        server.base_url()
    ));
    let mut options = RunOptions::default();
    options.cwd = Some(dir.path().into());
    home.agent(&options).await.unwrap().session().start().await.unwrap().send("Go").await.unwrap();
    let models: Vec<_> = server.requests().iter().map(|body| body["model"].clone()).collect();
    assert_eq!(models, ["large", "small", "large"]);
    assert_eq!(server.authorizations()[1].as_deref(), Some("Bearer main-key"));
}

#[test]
fn a_key_beside_another_services_address_stays_with_that_address() {
    let route = "provider: anthropic, default: m, base_url: 'https://api.deepseek.com/anthropic'";
    for (key, keeps_address) in [(", api_key: theirs", true), ("", false)] {
        let (_dir, home) = home(&format!("model: {{{route}{key}}}"));
        home.provider(&RunOptions::default()).unwrap();
        assert_eq!(home.take_warnings().is_empty(), keeps_address);
    }
}
