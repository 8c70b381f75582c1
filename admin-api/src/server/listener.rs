//! The listening socket, with or without TLS.

use std::{io, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Context;
use axum::Router;
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use tokio::{fs::read, net::TcpSocket};

use super::Options;

/// Room for a whole fleet that reconnects at once.
const BACKLOG: u32 = 4_096;
const CERTIFICATE_CHECK: Duration = Duration::from_secs(2);

pub struct Listener {
    pub address: SocketAddr,
    socket: std::net::TcpListener,
    tls: Option<Tls>,
}

struct Tls {
    config: RustlsConfig,
    files: [PathBuf; 2],
    /// The certificate and the key as last read, whether or not they were fit to use.
    contents: [Vec<u8>; 2],
}

impl Listener {
    pub async fn bind(options: &Options) -> anyhow::Result<Self> {
        let tls = match options.tls_cert.clone().zip(options.tls_key.clone()) {
            Some((cert, key)) => {
                Some(Tls::open([cert.clone(), key.clone()]).await.with_context(|| {
                    format!("cannot use {} and {} for TLS", cert.display(), key.display())
                })?)
            }
            None => None,
        };
        let socket = listen(options.listen).with_context(|| {
            format!("cannot listen on {} (choose another address with --listen)", options.listen)
        })?;
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    pub async fn serve(self, router: Router, handle: Handle<SocketAddr>) -> io::Result<()> {
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        let server = axum_server::from_tcp(self.socket)?.handle(handle);
        let Some(tls) = self.tls else {
            return server.acceptor(NoDelayAcceptor::new()).serve(service).await;
        };
        let acceptor = RustlsAcceptor::new(tls.config.clone()).acceptor(NoDelayAcceptor::new());
        tokio::select! {
            result = server.acceptor(acceptor).serve(service) => result,
            result = tls.keep_fresh() => result,
        }
    }
}

impl Tls {
    async fn open(files: [PathBuf; 2]) -> io::Result<Self> {
        let contents = [read(&files[0]).await?, read(&files[1]).await?];
        let [cert, key] = contents.clone();
        Ok(Self { config: RustlsConfig::from_pem(cert, key).await?, files, contents })
    }

    /// The two files are not replaced at one instant, so for a moment they may not fit together.
    async fn keep_fresh(mut self) -> io::Result<()> {
        loop {
            tokio::time::sleep(CERTIFICATE_CHECK).await;
            let (cert, key) = (read(&self.files[0]).await, read(&self.files[1]).await);
            let contents = [&cert, &key].map(|file| file.as_deref().unwrap_or_default().to_vec());
            if contents == self.contents {
                continue;
            }
            self.contents = contents;
            match async { self.config.reload_from_pem(cert?, key?).await }.await {
                Ok(()) => tracing::info!("took up a new TLS certificate"),
                Err(error) => {
                    tracing::warn!(%error, "refused a TLS certificate; the last good one stays");
                }
            }
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)?.into_std()
}
