//! Serving routes on a free loopback port.

use axum::Router;
use axum::serve::ListenerExt;
use tokio::sync::oneshot;

/// A server on a thread of its own, so it serves sync and async tests alike. It stops when dropped.
pub(crate) struct Loopback {
    pub(crate) url: String,
    _stop: oneshot::Sender<()>,
}

impl Loopback {
    pub(crate) fn serve(routes: Router) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free loopback port");
        listener.set_nonblocking(true).expect("a non-blocking socket");
        let url = format!("http://{}", listener.local_addr().expect("a bound socket"));
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime").block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).expect("a tokio socket");
                let listener =
                    listener.tap_io(|socket| socket.set_nodelay(true).unwrap_or_default());
                tokio::spawn(axum::serve(listener, routes).into_future());
                stopped.await.unwrap_or_default();
            });
        });
        Self { url, _stop: stop }
    }
}
