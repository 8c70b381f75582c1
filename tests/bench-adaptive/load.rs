//! Open-loop traffic: requests go out at random times, however slowly they are answered.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
    time::{Instant, sleep_until},
};

/// An answer to `HEAD` ends with its headers, so no HTTP library need share the two cores.
const REQUEST: &[u8] = b"HEAD / HTTP/1.1\r\nhost: api\r\n\r\n";

/// Twice what the upstream can hold. More means that the machine is not keeping up.
const MOST_IN_FLIGHT: usize = 900;
const MOST_IDLE: usize = 100;

/// A response with status 200.
#[derive(Clone, Copy)]
pub struct Answer {
    /// Seconds since the traffic began.
    pub at: f64,
    pub latency_ms: f64,
}

/// Also returns how many requests were left out.
pub async fn offer(proxies: &[SocketAddr], rate: f64, length: Duration) -> (Vec<Answer>, usize) {
    let pools: Vec<_> = proxies.iter().map(|&address| Arc::new(Pool::new(address))).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let (mut requests, mut answers) = (JoinSet::new(), Vec::new());
    let start = Instant::now();
    let (mut next, mut unsent) = (start, 0);
    while next < start + length {
        let pool = pools[random.usize(..pools.len())].clone();
        if requests.len() < MOST_IN_FLIGHT {
            requests.spawn(async move {
                let sent = Instant::now();
                let is_served = pool.call().await.expect("an answer from Envoy");
                let (at, latency) = (start.elapsed().as_secs_f64(), sent.elapsed().as_secs_f64());
                is_served.then_some(Answer { at, latency_ms: 1e3 * latency })
            });
        } else {
            unsent += 1;
        }
        while let Some(done) = requests.try_join_next() {
            answers.extend(done.expect("a request that ran"));
        }
        next += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / rate);
        if next > Instant::now() {
            sleep_until(next).await;
        }
    }
    (answers, unsent)
}

struct Pool {
    address: SocketAddr,
    idle: Mutex<Vec<TcpStream>>,
}

impl Pool {
    fn new(address: SocketAddr) -> Self {
        Self { address, idle: Mutex::default() }
    }

    /// Says whether the status was 200.
    async fn call(&self) -> io::Result<bool> {
        let idle = self.idle.lock().expect("no panic").pop();
        let mut connection = match idle {
            Some(connection) => connection,
            None => TcpStream::connect(self.address).await?,
        };
        connection.write_all(REQUEST).await?;
        let head = read_head(&mut connection).await?;
        let mut idle = self.idle.lock().expect("no panic");
        if idle.len() < MOST_IDLE {
            idle.push(connection);
        }
        Ok(head.starts_with(b"HTTP/1.1 200"))
    }
}

/// Reads one message that has no body.
pub async fn read_head(connection: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(1_024);
    while !head.ends_with(b"\r\n\r\n") {
        if connection.read_buf(&mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}
