//! Loopback ports that no other test, in this program or another, will be given.

use std::{
    env, fmt,
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    ops::Range,
};

/// Below the ports that the system gives to outgoing connections, so that a port stays free
/// while its server is down.
const PORTS: Range<u16> = 20_000..24_000;

/// Reserved, by a lock on a file, until it is dropped.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: File,
}

impl Port {
    pub fn reserve() -> Self {
        // SAFETY: `getuid` takes no arguments and cannot fail.
        let locks = env::temp_dir().join(format!("penstock-ports-{}", unsafe { libc::getuid() }));
        fs::create_dir_all(&locks).expect("a folder for port locks");
        let claim = |number: u16| {
            let lock = File::create(locks.join(number.to_string())).expect("a port's lock file");
            lock.try_lock().ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _lock: lock })
        };
        PORTS.map(|_| fastrand::u16(PORTS)).find_map(claim).expect("a free port")
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.number.fmt(formatter)
    }
}
