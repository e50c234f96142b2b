//! A loopback server that records its requests.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use hermes_memory::ServiceAccess;
use serde_json::Value;

pub(super) const KEY: &str = "test-key-0123";

#[derive(Clone, Debug)]
pub(super) struct Request {
    pub(super) method: String,
    pub(super) path: String,
    pub(super) query: BTreeMap<String, String>,
    pub(super) headers: HeaderMap,
    pub(super) body: Value,
}

impl Request {
    /// The method, then the segments of the path.
    pub(super) fn route(&self) -> Vec<&str> {
        [&*self.method].into_iter().chain(self.path.split('/').skip(1)).collect()
    }

    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

pub(super) type Answer = (u16, Value);

pub(super) struct Server {
    pub(super) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Every answer asks for no pause before a retry.
    pub(super) async fn start(answer: impl FnMut(&Request) -> Answer + Send + 'static) -> Self {
        let (requests, answer) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(answer)));
        let record = requests.clone();
        let handle = async move |method: Method, uri: Uri, Query(query), headers, body: String| {
            let (method, path) = (method.to_string(), uri.path().to_owned());
            let body = serde_json::from_str(&body).unwrap_or_default();
            let request = Request { method, path, query, headers, body };
            let (status, body) = answer.lock().unwrap()(&request);
            record.lock().unwrap().push(request);
            (StatusCode::from_u16(status).unwrap(), [("retry-after", "0")], axum::Json(body))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        Self { url, requests }
    }

    pub(super) fn access(&self) -> ServiceAccess {
        ServiceAccess::new().with_base_url(&self.url).with_key(KEY)
    }

    pub(super) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}
