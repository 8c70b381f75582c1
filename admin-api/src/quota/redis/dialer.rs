//! Turns the Redis options into a way to reach any node, named by the user or found later.

use std::{fs, path::Path};

use anyhow::{Context, anyhow, ensure};
use redis::{
    Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisResult,
    TlsCertificates, io::tcp::TcpSettings,
};

use crate::quota::RedisOptions;

pub struct Dialer {
    /// The nodes that the user named: Sentinels if a primary is named, otherwise data nodes.
    pub seeds: Vec<ConnectionInfo>,
    /// The credentials, database and TLS mode of data nodes that Sentinel or the cluster names.
    template: ConnectionInfo,
    certificates: Option<TlsCertificates>,
}

impl Dialer {
    pub fn new(options: &RedisOptions) -> anyhow::Result<Self> {
        let named = options.urls.iter().map(|url| parse(url)).collect::<Result<Vec<_>, _>>()?;
        let as_data_node = |info: &ConnectionInfo| match &options.password {
            Some(password) => {
                let settings = info.redis_settings().clone().set_password(password);
                info.clone().set_redis_settings(settings)
            }
            None => info.clone(),
        };
        let as_sentinel = |info: &ConnectionInfo| {
            info.clone().set_redis_settings(info.redis_settings().clone().set_db(0))
        };
        let dialer = Self {
            template: as_data_node(named.first().context("--redis needs a URL")?),
            seeds: match options.primary {
                Some(_) => named.iter().map(as_sentinel).collect(),
                None => named.iter().map(as_data_node).collect(),
            },
            certificates: certificates(options)?,
        };
        for seed in &dialer.seeds {
            dialer.client(seed.clone()).context("cannot use the TLS options for Redis")?;
        }
        Ok(dialer)
    }

    pub fn data_node(&self, host: &str, port: u16) -> ConnectionInfo {
        let host = host.to_owned();
        self.template.clone().set_addr(match self.template.addr() {
            &ConnectionAddr::TcpTls { insecure, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params: None }
            }
            _ => ConnectionAddr::Tcp(host, port),
        })
    }

    pub fn client(&self, info: ConnectionInfo) -> RedisResult<Client> {
        match &self.certificates {
            Some(certificates) => Client::build_with_tls(info, certificates.clone()),
            None => Client::open(info),
        }
    }
}

/// The error leaves the URL out, because it may hold a password.
fn parse(url: &str) -> anyhow::Result<ConnectionInfo> {
    let info = url.trim().into_connection_info().map_err(|error| {
        anyhow!(
            "a --redis URL cannot be read ({error}). Write redis://[user:password@]host[:port][/db], \
             or rediss:// for TLS, with any of @ , / # ? in the password percent-encoded"
        )
    })?;
    Ok(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
}

fn certificates(options: &RedisOptions) -> anyhow::Result<Option<TlsCertificates>> {
    let root_cert = options.ca.as_deref().map(read_pem).transpose()?;
    let client_tls = match (&options.cert, &options.key) {
        (Some(cert), Some(key)) => {
            Some(ClientTlsConfig { client_cert: read_pem(cert)?, client_key: read_pem(key)? })
        }
        _ => None,
    };
    let any = root_cert.is_some() || client_tls.is_some();
    Ok(any.then_some(TlsCertificates { client_tls, root_cert }))
}

fn read_pem(path: &Path) -> anyhow::Result<Vec<u8>> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(text.contains("-----BEGIN"), "{} is not a PEM file", path.display());
    Ok(text.into_bytes())
}
