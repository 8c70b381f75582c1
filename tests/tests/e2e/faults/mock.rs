//! Something at the server's address that answers as a test tells it to, down to the bytes.

use std::{io, net::SocketAddr, time::Duration};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::sleep,
};

pub const HUGE: usize = 80_000_000;

/// Ways to spoil a reply of any kind. [`Response::spoilt`] has each.
pub const FAULTS: [&str; 12] = [
    "closed",
    "not-http",
    "status-500",
    "status-401",
    "web-page",
    "not-utf8",
    "cut-short",
    "empty-object",
    "deeply-nested",
    "huge",
    "silent",
    "dripping",
];

pub enum Response {
    Bytes(Vec<u8>),
    Silent,
    Dripping,
}

impl Response {
    pub fn json(message: &Value) -> Self {
        Self::Bytes(http(200, message.to_string()))
    }

    pub fn spoilt(fault: &str, good: &Value) -> Self {
        Self::Bytes(match fault {
            "closed" => Vec::new(),
            "not-http" => b"-ERR unknown command\r\n".into(),
            "status-500" => http(500, good.to_string()),
            "status-401" => http(401, b"\xff\x1b[2J\n"),
            "web-page" => http(200, "<html>Welcome</html>"),
            "not-utf8" => b"HTTP/1.1 200 \xff\r\nx: \xfe\r\ncontent-length: 1\r\n\r\n\xfd".into(),
            "cut-short" => {
                let whole = http(200, good.to_string());
                whole[..whole.len() - 5].into()
            }
            "empty-object" => http(200, "{}"),
            "deeply-nested" => http(200, format!("{{\"rules\":{}", "[".repeat(200_000))),
            "huge" => http(200, vec![b'7'; HUGE]),
            "silent" => return Self::Silent,
            "dripping" => return Self::Dripping,
            other => panic!("no such fault: {other}"),
        })
    }
}

/// `respond` gets the path and the body of each call.
pub async fn serve(
    respond: impl Fn(&str, &[u8]) -> Response + Clone + Send + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            tokio::spawn(answer(BufReader::new(connection), respond.clone()));
        }
    });
    address
}

async fn answer(
    mut connection: BufReader<TcpStream>,
    respond: impl Fn(&str, &[u8]) -> Response,
) -> io::Result<()> {
    let (path, body) = read_call(&mut connection).await?;
    match respond(&path, &body) {
        Response::Bytes(bytes) => connection.write_all(&bytes).await,
        Response::Silent => connection.read_to_end(&mut Vec::new()).await.map(drop),
        Response::Dripping => {
            connection.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9999999\r\n\r\n").await?;
            loop {
                connection.write_all(b" ").await?;
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn http(status: u16, body: impl AsRef<[u8]>) -> Vec<u8> {
    let (body, headers) = (body.as_ref(), "content-type: application/json\r\nconnection: close");
    let head =
        format!("HTTP/1.1 {status} X\r\n{headers}\r\ncontent-length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

async fn read_call(connection: &mut BufReader<TcpStream>) -> io::Result<(String, Vec<u8>)> {
    let (mut lines, mut length) = ((&mut *connection).lines(), 0);
    let first = lines.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        if let Some(value) = line.strip_prefix("content-length: ") {
            length = value.parse().unwrap();
        }
    }
    let mut body = vec![0; length];
    connection.read_exact(&mut body).await?;
    Ok((first.split(' ').nth(1).unwrap().to_owned(), body))
}
