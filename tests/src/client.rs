//! Sending requests: one, many at once, or byte for byte.

use std::{collections::BTreeMap, net::SocketAddr};

use futures_util::{StreamExt, stream};
use reqwest::{Client, ClientBuilder, RequestBuilder, header::HeaderMap, redirect};
use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::PATIENCE;

pub fn client() -> Client {
    client_builder().build().expect("an HTTP client")
}

/// Add `.http2_prior_knowledge()` for HTTP/2, or `.local_address(..)` to come from 127.0.0.x.
#[expect(deprecated, reason = "the provider that the server uses")]
pub fn client_builder() -> ClientBuilder {
    // An error means that an earlier call installed it.
    let _ = rustls::crypto::ring::default_provider().install_default();
    // Loading the system's roots is slow, and no test needs them.
    let builder = Client::builder().tls_certs_only([]);
    builder.no_proxy().redirect(redirect::Policy::none()).timeout(PATIENCE)
}

/// A response, read to its end.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().expect("a header of text"))
    }

    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        match serde_json::from_str(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("{error} in {self:?}"),
        }
    }

    #[track_caller]
    pub fn success(self) -> Self {
        assert!((200..300).contains(&self.status), "{self:?}");
        self
    }
}

/// Ways to send a request that must be answered.
pub trait Fetch {
    fn reply(self) -> impl Future<Output = Reply> + Send;
    fn status(self) -> impl Future<Output = u16> + Send;
}

impl Fetch for RequestBuilder {
    async fn reply(self) -> Reply {
        let response = self.send().await.expect("a response");
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Reply { status, headers, body: response.text().await.expect("the response's body") }
    }

    async fn status(self) -> u16 {
        self.reply().await.status
    }
}

/// How many responses had each status.
#[derive(Debug, Default, PartialEq)]
pub struct Tally(pub BTreeMap<u16, usize>);

impl Tally {
    pub fn of(&self, status: u16) -> usize {
        self.0.get(&status).copied().unwrap_or(0)
    }
}

/// Sends `request(0)` to `request(count - 1)`, `at_once` at a time.
pub async fn send_many(
    count: usize,
    at_once: usize,
    request: impl FnMut(usize) -> RequestBuilder,
) -> Tally {
    let mut statuses =
        stream::iter(0..count).map(request).map(Fetch::status).buffer_unordered(at_once);
    let mut tally = Tally::default();
    while let Some(status) = statuses.next().await {
        *tally.0.entry(status).or_default() += 1;
    }
    tally
}

/// Sends `GET target` with the given header lines (each ending in CRLF) exactly as they are, which
/// an HTTP client would not: it resolves `/a/../b`, for one. Returns the status.
pub async fn send_raw(address: SocketAddr, target: &str, header_lines: &[u8]) -> u16 {
    let head = format!("GET {target} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n");
    let mut connection = TcpStream::connect(address).await.expect("a connection");
    let request = [head.as_bytes(), header_lines, b"\r\n"].concat();
    connection.write_all(&request).await.expect("the request is sent");
    let mut start = *b"HTTP/1.1 000";
    let read = timeout(PATIENCE, connection.read_exact(&mut start)).await;
    read.expect("a response in time").expect("a status line");
    String::from_utf8_lossy(&start[9..]).parse().expect("a status")
}
