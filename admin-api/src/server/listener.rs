//! The listening socket, with or without TLS.

use std::{io, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Context;
use axum::Router;
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use tokio::net::TcpSocket;

use super::Options;

/// Room for a whole fleet that reconnects at once.
const BACKLOG: u32 = 4_096;
const CERTIFICATE_CHECK: Duration = Duration::from_secs(30);

pub struct Listener {
    pub address: SocketAddr,
    socket: std::net::TcpListener,
    tls: Option<Tls>,
}

struct Tls {
    config: RustlsConfig,
    cert: PathBuf,
    key: PathBuf,
}

impl Listener {
    pub async fn bind(options: &Options) -> anyhow::Result<Self> {
        let mut tls = None;
        if let Some((cert, key)) = options.tls_cert.clone().zip(options.tls_key.clone()) {
            let config = RustlsConfig::from_pem_file(&cert, &key).await.with_context(|| {
                format!("cannot use {} and {} for TLS", cert.display(), key.display())
            })?;
            tls = Some(Tls { config, cert, key });
        }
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
    async fn keep_fresh(&self) -> io::Result<()> {
        loop {
            tokio::time::sleep(CERTIFICATE_CHECK).await;
            if let Err(error) = self.config.reload_from_pem_file(&self.cert, &self.key).await {
                tracing::warn!(%error, "cannot reload the TLS certificate; the last good one stays");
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
