//! The service behind Envoy.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    panic,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, HeaderName, HeaderValue},
    response::Response,
    serve::ListenerExt,
};
use futures_util::stream;
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::{runtime::Runtime, sync::Notify, task::JoinHandle};

use crate::wait_until_equal;

/// Speaks HTTP/1.1 and HTTP/2, and echoes the request's body. The request's headers choose the rest:
///
/// | Header | Effect |
/// |---|---|
/// | `x-status: 503` | That status, instead of 200 |
/// | `x-delay-ms: 50` | Waits that long first |
/// | `x-hold: yes` | Waits until [`Upstream::release`] |
/// | `x-reply-header: name: value` | Adds that header; may be repeated |
/// | `x-reply-trailer: name: value` | Likewise a trailer; needs `EnvoySetup::http2_upstream` |
/// | `x-reset: yes` | Resets the stream instead of answering |
pub struct Upstream {
    address: SocketAddr,
    activity: Arc<Activity>,
    task: JoinHandle<io::Result<()>>,
}

#[derive(Default)]
struct Activity {
    hits: AtomicUsize,
    held: AtomicUsize,
    release: Notify,
}

impl Upstream {
    pub fn start() -> Self {
        // Apart from the test's runtime, so that it answers while a test blocks on a command.
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a port");
        listener.set_nonblocking(true).expect("a non-blocking socket");
        let address = listener.local_addr().expect("an address");
        let activity = Arc::<Activity>::default();
        let app = Router::new().fallback(answer).layer(DefaultBodyLimit::disable());
        let app = app.with_state(activity.clone());
        let task = RUNTIME.spawn(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), app).await
        });
        Self { address, activity, task }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Requests that have arrived whole.
    pub fn hits(&self) -> usize {
        self.activity.hits.load(Ordering::SeqCst)
    }

    /// Waits until `count` requests with `x-hold` have arrived since the last release.
    pub async fn wait_until_holding(&self, count: usize) {
        wait_until_equal(count, async || self.activity.held.load(Ordering::SeqCst)).await;
    }

    /// Answers every request that is being held.
    pub fn release(&self) {
        self.activity.held.store(0, Ordering::SeqCst);
        self.activity.release.notify_waiters();
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn answer(State(activity): State<Arc<Activity>>, asked: HeaderMap, body: Bytes) -> Response {
    let number = |name| -> Option<u16> { asked.get(name)?.to_str().ok()?.parse().ok() };
    activity.hits.fetch_add(1, Ordering::SeqCst);
    if asked.contains_key("x-hold") {
        let released = activity.release.notified();
        activity.held.fetch_add(1, Ordering::SeqCst);
        released.await;
    }
    if let Some(delay) = number("x-delay-ms") {
        tokio::time::sleep(Duration::from_millis(delay.into())).await;
    }
    if asked.contains_key("x-reset") {
        // Ends the task that owns the stream. Unlike `panic!`, it prints nothing.
        panic::resume_unwind(Box::new(()));
    }

    let trailers = fields(&asked, "x-reply-trailer");
    let mut response = Response::new(if trailers.is_empty() {
        Body::from(body)
    } else {
        let frames = [Frame::data(body), Frame::trailers(trailers)];
        Body::new(StreamBody::new(stream::iter(frames.map(io::Result::Ok))))
    });
    *response.status_mut() = number("x-status").unwrap_or(200).try_into().expect("a status");
    *response.headers_mut() = fields(&asked, "x-reply-header");
    response
}

fn fields(asked: &HeaderMap, header: &str) -> HeaderMap {
    let field = |line: &HeaderValue| -> Option<(HeaderName, HeaderValue)> {
        let (name, value) = line.to_str().ok()?.split_once(':')?;
        Some((name.parse().ok()?, value.trim().parse().ok()?))
    };
    asked.get_all(header).iter().map(|line| field(line).expect("`name: value`")).collect()
}
