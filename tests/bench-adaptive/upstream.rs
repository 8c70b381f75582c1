//! An upstream of finite capacity: a number of servers behind one queue. It sleeps instead of
//! working, and books each turn ahead, so a late timer adds latency but costs no capacity.

use std::{
    collections::VecDeque,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::AsyncWriteExt,
    net::{TcpSocket, TcpStream},
    task::JoinHandle,
    time::{Instant, sleep_until},
};

use crate::load::read_head;

/// A request that finds this many waiting gets a 503.
const QUEUE_LIMIT: u32 = 400;
const CPU_SPAN: Duration = Duration::from_secs(2);

pub struct Upstream {
    pub address: SocketAddr,
    servers: Arc<Mutex<Servers>>,
    task: JoinHandle<()>,
}

struct Servers {
    service: Duration,
    /// When each is next free.
    free_at: Vec<Instant>,
    /// When each recent or booked turn begins.
    turns: VecDeque<Instant>,
    random: fastrand::Rng,
}

impl Upstream {
    pub fn start(servers: usize, service: Duration) -> Self {
        let socket = TcpSocket::new_v4().expect("a socket");
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).expect("a port");
        let listener = socket.listen(4_096).expect("a listener");
        let address = listener.local_addr().expect("an address");
        let servers = Arc::new(Mutex::new(Servers {
            service,
            free_at: vec![Instant::now(); servers],
            turns: VecDeque::new(),
            random: fastrand::Rng::with_seed(2),
        }));
        let shared = servers.clone();
        let task = tokio::spawn(async move {
            loop {
                let (connection, _) = listener.accept().await.expect("a connection");
                tokio::spawn(serve(connection, shared.clone()));
            }
        });
        Self { address, servers, task }
    }

    pub fn set_servers(&self, count: usize) {
        self.servers.lock().expect("no panic").free_at.resize(count, Instant::now());
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Servers {
    /// When the request will be done, unless the queue is full. Service times vary by a fifth.
    fn book(&mut self, now: Instant) -> Option<Instant> {
        let longest_wait = self.service * QUEUE_LIMIT / self.free_at.len() as u32;
        let first_free = self.free_at.iter_mut().min().filter(|at| **at < now + longest_wait)?;
        let turn = now.max(*first_free);
        *first_free = turn + self.service.mul_f64(0.8 + 0.4 * self.random.f64());
        self.turns.push_back(turn);
        Some(*first_free)
    }

    /// The share of the servers' time that has lately been in use.
    fn cpu(&mut self, now: Instant) -> f64 {
        while self.turns.pop_front_if(|turn| *turn + CPU_SPAN < now).is_some() {}
        let work = self.service * self.turns.partition_point(|turn| *turn <= now) as u32;
        (work.div_duration_f64(CPU_SPAN) / self.free_at.len() as f64).min(1.0)
    }
}

async fn serve(mut connection: TcpStream, servers: Arc<Mutex<Servers>>) -> io::Result<()> {
    loop {
        read_head(&mut connection).await?;
        let done = servers.lock().expect("no panic").book(Instant::now());
        if let Some(done) = done {
            sleep_until(done).await;
        }
        let status = if done.is_some() { "200 OK" } else { "503 Busy" };
        let cpu = servers.lock().expect("no panic").cpu(Instant::now());
        let head = format!(
            "HTTP/1.1 {status}\r\ncontent-length: 0\r\n\
             endpoint-load-metrics: TEXT cpu_utilization={cpu:.3}\r\n\r\n"
        );
        connection.write_all(head.as_bytes()).await?;
    }
}
