use axum::Router;
use axum::body::Body;
use axum::response::Redirect;
use axum::routing::get;
use hermes_http::{HttpError, HttpErrorKind, client_for, read_body, read_prefix};

async fn serve(routes: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

async fn fetch(url: String) -> Result<reqwest::Response, HttpError> {
    Ok(client_for(&url)?.get(url).send().await?)
}

#[tokio::test]
async fn a_body_is_read_up_to_its_limit_and_no_further() {
    let endless = || Body::from_stream(futures::stream::repeat(Ok::<_, String>("abc")));
    let routes = Router::new().route("/", get("12345"));
    let url = serve(routes.route("/endless", get(async move || endless()))).await;

    assert_eq!(read_body(fetch(url.clone()).await.unwrap(), 5).await.unwrap(), b"12345");
    for path in ["/", "/endless"] {
        let read = read_body(fetch(url.clone() + path).await.unwrap(), 4).await;
        assert_eq!(read.unwrap_err().kind(), HttpErrorKind::TooLarge);
    }
    let prefix = read_prefix(fetch(url + "/endless").await.unwrap(), 4).await;
    assert_eq!(prefix.unwrap(), (b"abca".to_vec(), true));
}

#[tokio::test]
async fn redirects_stay_within_one_origin() {
    let other = serve(Router::new().route("/", get("elsewhere"))).await;
    let routes = Router::new()
        .route("/", get("here"))
        .route("/near", get(Redirect::temporary("/")))
        .route("/far", get(Redirect::temporary(&other)))
        .route("/loop", get(Redirect::temporary("/loop")));
    let url = serve(routes).await;

    assert_eq!(fetch(url.clone() + "/near").await.unwrap().text().await.unwrap(), "here");
    assert_eq!(fetch(url.clone() + "/far").await.unwrap().status(), 307);
    let error = fetch(url + "/loop?key=hunter2").await.unwrap_err();
    assert!(error.to_string().contains("too many redirects"), "{error}");
    assert!(!format!("{error:?}").contains("hunter2"));
}
