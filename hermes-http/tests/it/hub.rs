use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use hermes_http::{HttpErrorKind, ModelHub};
use serde_json::json;

const WEIGHTS: &str = "hello world";
const WEIGHTS_SHA256: &str = "b94d27b9934d3e08a52e52d7da7dabfac484efe37a5380ee9088f7ace2efcde9";
/// What `git hash-object` gives for `{}`.
const CONFIG_BLOB: &str = "9e26dfeeb6e641a33dae4961196235bdb965b21b";

#[derive(Default)]
struct Server {
    /// Served in turn in place of the rest of the weights.
    faults: Vec<&'static str>,
    ignores_ranges: bool,
    /// The offset that each request for the weights asked for.
    offsets: Vec<usize>,
    listings: usize,
}

type Shared = Arc<Mutex<Server>>;

async fn tree(State(server): State<Shared>) -> String {
    server.lock().unwrap().listings += 1;
    let file = |path| json!({"type": "file", "path": path, "size": 2, "oid": CONFIG_BLOB});
    let weights = json!({"type": "file", "path": "weights", "size": 11, "oid": "0", "lfs": {"oid": WEIGHTS_SHA256}});
    let folder = json!({"type": "directory", "path": "onnx", "oid": "0"});
    json!([file("config.json"), file("README.md"), file("../outside"), folder, weights]).to_string()
}

async fn weights(State(server): State<Shared>, headers: HeaderMap) -> (StatusCode, &'static str) {
    let mut server = server.lock().unwrap();
    let range = headers.get("range").map(|range| range.to_str().unwrap());
    let offset = range.map_or(0, |range| range[6..range.len() - 1].parse().unwrap());
    server.offsets.push(offset);
    let offset = if server.ignores_ranges { 0 } else { offset };
    let status = if offset > 0 { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    (status, if server.faults.is_empty() { &WEIGHTS[offset..] } else { server.faults.remove(0) })
}

async fn start(server: Server, cache: &Path) -> (ModelHub, Shared) {
    let server = Arc::new(Mutex::new(server));
    let routes = Router::new()
        .route("/api/models/acme/tiny/tree/main", get(tree))
        .route("/acme/tiny/resolve/main/config.json", get(async || "{}"))
        .route("/acme/tiny/resolve/main/weights", get(weights))
        .with_state(server.clone());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });
    (ModelHub::new(cache).with_base_url(url), server)
}

fn wanted(name: &str) -> bool {
    name != "README.md"
}

async fn fetched_weights(hub: &ModelHub) -> String {
    std::fs::read_to_string(hub.fetch("acme/tiny", wanted).await.unwrap().join("weights")).unwrap()
}

#[tokio::test]
async fn a_model_is_downloaded_once_with_progress() {
    let cache = tempfile::tempdir().unwrap();
    let (hub, server) = start(Server::default(), cache.path()).await;
    let (sender, reports) = std::sync::mpsc::channel();
    let hub = hub.with_progress(move |at| sender.send((at.done, at.total)).unwrap());

    assert_eq!(fetched_weights(&hub).await, WEIGHTS);
    assert_eq!(reports.try_iter().last(), Some((13, 13)));
    assert!(!cache.path().join("acme/tiny/README.md").exists());
    assert!(!cache.path().join("acme/outside").exists());

    assert_eq!(fetched_weights(&hub).await, WEIGHTS);
    assert_eq!(server.lock().unwrap().listings, 1);
    assert_eq!(reports.try_iter().count(), 0);
}

#[tokio::test]
async fn a_download_that_failed_resumes_in_a_later_run() {
    let cache = tempfile::tempdir().unwrap();
    let faults = vec!["he", "ll", "o"];
    let (hub, server) = start(Server { faults, ..Server::default() }, cache.path()).await;
    let error = hub.fetch("acme/tiny", wanted).await.unwrap_err();
    assert_eq!(error.to_string(), "cannot download acme/tiny: weights ended at byte 5 of 11");
    assert!(!cache.path().join("acme/tiny/weights").exists());

    assert_eq!(fetched_weights(&hub).await, WEIGHTS);
    assert_eq!(server.lock().unwrap().offsets, [0, 2, 4, 5]);
}

#[tokio::test]
async fn a_server_without_ranges_starts_over() {
    let cache = tempfile::tempdir().unwrap();
    let server = Server { faults: vec!["hello"], ignores_ranges: true, ..Server::default() };
    let (hub, server) = start(server, cache.path()).await;
    assert_eq!(fetched_weights(&hub).await, WEIGHTS);
    assert_eq!(server.lock().unwrap().offsets, [0, 5]);
}

#[tokio::test]
async fn wrong_bytes_never_get_the_files_name() {
    let cache = tempfile::tempdir().unwrap();
    let faults = vec!["hello w0rld", "hello world, and more", "HELLO WORLD"];
    let (hub, _) = start(Server { faults, ..Server::default() }, cache.path()).await;
    let error = hub.fetch("acme/tiny", wanted).await.unwrap_err();
    assert!(error.to_string().contains("size and hash"), "{error}");
    assert!(!cache.path().join("acme/tiny/weights").exists());
    assert_eq!(fetched_weights(&hub).await, WEIGHTS);
}

#[tokio::test]
async fn a_cached_file_that_was_cut_is_fetched_again() {
    let cache = tempfile::tempdir().unwrap();
    let (hub, _) = start(Server::default(), cache.path()).await;
    fetched_weights(&hub).await;
    std::fs::write(cache.path().join("acme/tiny/weights"), "hel").unwrap();
    assert_eq!(fetched_weights(&hub).await, WEIGHTS);
}

#[tokio::test]
async fn two_downloads_at_once_fetch_each_file_once() {
    let cache = tempfile::tempdir().unwrap();
    let (hub, server) = start(Server::default(), cache.path()).await;
    let (first, second) = tokio::join!(fetched_weights(&hub), fetched_weights(&hub));
    assert_eq!([first, second], [WEIGHTS; 2]);
    assert_eq!(server.lock().unwrap().offsets, [0]);
}

#[tokio::test]
async fn a_bad_or_unknown_name_is_refused_and_leaves_nothing() {
    let cache = tempfile::tempdir().unwrap();
    let (hub, _) = start(Server::default(), cache.path()).await;
    for name in ["tiny", "../tiny", "acme/..", "acme/a/b", "acme/a?b", "", "acme/unknown"] {
        let error = hub.fetch(name, wanted).await.unwrap_err();
        assert_eq!(error.kind(), HttpErrorKind::InvalidRequest, "{name}");
    }
    assert_eq!(std::fs::read_dir(cache.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_folder_from_a_newer_version_is_left_alone() {
    let cache = tempfile::tempdir().unwrap();
    let (hub, _) = start(Server::default(), cache.path()).await;
    let folder = hub.fetch("acme/tiny", wanted).await.unwrap();
    for listing in [r#"{"version": 2}"#, r#"{"version": 2, "files": {"of": "another shape"}}"#] {
        std::fs::write(folder.join(".listing.json"), listing).unwrap();
        assert!(hub.fetch("acme/tiny", wanted).await.unwrap_err().to_string().contains("newer"));
        assert_eq!(std::fs::read_to_string(folder.join(".listing.json")).unwrap(), listing);
    }
}
