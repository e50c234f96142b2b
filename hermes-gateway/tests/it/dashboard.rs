//! The dashboard's login and guards, mounted in an application. Its pages are tested in a browser,
//! with the binary.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Request};
use hermes_core::Agent;
use hermes_core::providers::testing::ScriptedProvider;
use hermes_gateway::api::Api;
use hermes_gateway::{Dashboard, InMemoryGatewayStore};
use serde_json::{Value, json};
use tower_service::Service;

const PASSWORD: &str = "correct horse";
const API_KEY: &str = "the-owners-key-for-the-api";

struct App(Router);

impl App {
    fn new(store: &Arc<InMemoryGatewayStore>, password: &str) -> Self {
        let agent = Agent::builder(ScriptedProvider::new(["Hello"])).build().unwrap();
        let api = Api::builder(agent, store.clone()).key(API_KEY).build().unwrap();
        let builder = Dashboard::builder(api, password).allow_host("https://hermes.example.com/");
        Self(Router::new().nest_service("/admin", builder.build().unwrap()))
    }

    async fn send(
        &self,
        route: &str,
        headers: &[(&'static str, &str)],
        body: impl Into<Body>,
    ) -> (u16, HeaderMap, Value) {
        let (method, path) = route.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("/admin{path}"));
        let mut request = request.body(body.into()).unwrap();
        for (name, value) in
            [("host", "localhost:9119"), ("content-type", "application/json")].iter().chain(headers)
        {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        let (head, body) = self.0.clone().call(request).await.unwrap().into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        (head.status.as_u16(), head.headers, serde_json::from_slice(&body).unwrap_or_default())
    }

    async fn log_in(&self, password: &str) -> Result<String, u16> {
        let credentials = json!({"password": password}).to_string();
        let (status, _, body) = self.send("POST /dashboard/login", &[], credentials).await;
        body["token"].as_str().map(|token| format!("Bearer {token}")).ok_or(status)
    }

    async fn status(&self, route: &str, login: &str) -> u16 {
        self.send(route, &[("authorization", login)], "").await.0
    }
}

#[tokio::test]
async fn every_route_with_data_needs_the_login() {
    let app = App::new(&Arc::default(), PASSWORD);
    let mut routes = vec!["POST /dashboard/logout".to_owned(), "POST /dashboard/markdown".into()];
    for (path, methods) in Api::openapi()["paths"].as_object().unwrap() {
        let methods = methods.as_object().unwrap().keys().filter(|_| path != "/health");
        let path = path.replace(['{', '}'], "");
        routes.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    assert!(routes.len() > 50);
    for route in &routes {
        assert_eq!(app.send(route, &[], "{}").await.0, 401, "{route}");
        for token in ["null", PASSWORD, API_KEY] {
            assert_eq!(app.status(route, &format!("Bearer {token}")).await, 401, "{route}");
        }
    }
    assert_eq!(app.status("GET /health", "").await, 200);
    assert_eq!(app.status("GET /metrics", &app.log_in(PASSWORD).await.unwrap()).await, 200);
}

#[tokio::test(start_paused = true)]
async fn a_login_is_shared_by_replicas_until_a_logout_a_new_password_or_a_week() {
    let store = Arc::default();
    let (app, replica) = (App::new(&store, PASSWORD), App::new(&store, PASSWORD));
    let (one, other) = (app.log_in(PASSWORD).await.unwrap(), app.log_in(PASSWORD).await.unwrap());
    assert_eq!(replica.status("GET /v1/models", &one).await, 200);
    assert_eq!(App::new(&store, "battery staple").status("GET /v1/models", &one).await, 401);
    assert_eq!(app.status("POST /dashboard/logout", &one).await, 204);
    assert_eq!(replica.status("GET /v1/models", &one).await, 401);
    assert_eq!(replica.status("GET /v1/models", &other).await, 200);
    tokio::time::advance(Duration::from_secs(7 * 24 * 3600 + 1)).await;
    assert_eq!(replica.status("GET /v1/models", &other).await, 401);
}

#[tokio::test(start_paused = true)]
async fn ten_wrong_passwords_stop_logins_for_a_minute() {
    let app = App::new(&Arc::default(), PASSWORD);
    let earlier = app.log_in(PASSWORD).await.unwrap();
    for _ in 0..10 {
        assert_eq!(app.log_in("wrong").await, Err(401));
    }
    assert_eq!(app.log_in(PASSWORD).await, Err(429));
    assert_eq!(app.status("GET /v1/models", &earlier).await, 200);
    tokio::time::advance(Duration::from_secs(60)).await;
    app.log_in(PASSWORD).await.unwrap();
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused_even_with_a_login() {
    let app = App::new(&Arc::default(), PASSWORD);
    let login = app.log_in(PASSWORD).await.unwrap();
    for (host, origin, expected) in [
        ("localhost:9119", Some("http://localhost:9119"), 200),
        ("[::1]:9119", Some("http://[::1]:9119"), 200),
        ("Hermes.example.com", Some("https://hermes.example.com"), 200),
        ("127.0.0.1:9119", Some("https://hermes.example.com"), 200),
        ("other.example.com:9119", None, 403),
        ("localhost.example.com", Some("http://localhost.example.com"), 403),
        ("", None, 403),
        ("localhost:9119", Some("http://localhost:3000"), 403),
        ("localhost:9119", Some("https://hermes.example.com:8443"), 403),
        ("localhost:9119", Some("null"), 403),
    ] {
        let mut headers = vec![("authorization", &*login), ("host", host)];
        headers.extend(origin.map(|origin| ("origin", origin)));
        for route in ["GET /", "GET /static/app.js", "GET /v1/models"] {
            let (status, headers, _) = app.send(route, &headers, "").await;
            assert_eq!(status, expected, "{route} at {host} from {origin:?}");
            let policy = headers["content-security-policy"].to_str().unwrap();
            assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        }
    }
}

#[tokio::test]
async fn bad_bodies_get_the_apis_error_shape_and_the_mount_point_gets_its_slash() {
    let app = App::new(&Arc::default(), PASSWORD);
    let login = app.log_in(PASSWORD).await.unwrap();
    for route in ["POST /dashboard/login", "POST /dashboard/markdown"] {
        let wrong = r#"{"password": 1, "texts": 1}"#;
        for (body, expected) in [("{".into(), 400), (wrong.into(), 400), (" ".repeat(3 << 20), 413)]
        {
            let (status, _, body) = app.send(route, &[("authorization", &login)], body).await;
            assert_eq!(
                (status, &body["error"]["type"]),
                (expected, &json!("invalid_request_error"))
            );
        }
    }
    assert_eq!(app.send("GET ", &[], "").await.1["location"], "./admin/");
}
