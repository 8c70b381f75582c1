//! How commands call the admin API.

use std::{ffi::OsString, fs, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use penstock_protocol::{
    api::{BASE, Failure},
    rules::{Problems, Span},
};
use reqwest::{
    Certificate, Method, RequestBuilder, Response, StatusCode, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue, LOCATION},
    redirect,
};
use serde::{Serialize, de::DeserializeOwned};

use super::Exit;

/// Where the server is, and who is calling.
#[derive(clap::Args)]
#[command(next_help_heading = "Connection", about = None, long_about = None)]
pub struct Connection {
    /// The server's address, with any path prefix
    #[arg(long, global = true, env = "PENSTOCK_URL", default_value = "http://127.0.0.1:8070")]
    #[arg(hide_env_values = true)]
    url: String,
    /// The token. Prefer the variable or a file: other users can see a command line
    #[arg(long, global = true, env = "PENSTOCK_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file that holds the token, used instead of --token
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust these PEM certificates instead of the system's
    #[arg(long, global = true, env = "PENSTOCK_CA", value_name = "FILE")]
    ca: Option<OsString>,
    /// Give up on a server that is silent for this long
    #[arg(long, global = true, env = "PENSTOCK_TIMEOUT", value_name = "TIME")]
    #[arg(default_value = "30s")]
    timeout: Span,
}

pub struct Client {
    http: reqwest::Client,
    /// With no trailing slash, query or fragment.
    server: Url,
    timeout: Span,
}

impl Connection {
    pub fn client(&self) -> anyhow::Result<Client> {
        let server = server_url(&self.url)?;
        let timeout = Duration::from_micros(self.timeout.as_micros());
        let mut builder = reqwest::Client::builder()
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, self.authorization()?)]))
            .user_agent(concat!("penstock/", env!("CARGO_PKG_VERSION")))
            // A redirect would turn an edit into a read, or take rules to another host.
            .redirect(redirect::Policy::none())
            .connect_timeout(timeout)
            .read_timeout(timeout);
        if matches!(server.host_str(), Some("127.0.0.1" | "[::1]" | "localhost")) {
            // HTTP_PROXY would otherwise be handed the token, and ask its own machine.
            builder = builder.no_proxy();
        }
        if let Some(path) = self.ca.as_ref().filter(|path| !path.is_empty()) {
            let failed = || format!("cannot read PEM certificates from {}", path.display());
            let pem = fs::read(path).with_context(failed)?;
            let certificates = Certificate::from_pem_bundle(&pem).with_context(failed)?;
            ensure!(!certificates.is_empty(), failed());
            builder = builder.tls_certs_only(certificates);
        } else if server.scheme() == "http" {
            // Loading the system's certificates takes longer than most commands.
            builder = builder.tls_certs_only([]);
        }
        Ok(Client { http: builder.build()?, server, timeout: self.timeout })
    }

    fn authorization(&self) -> anyhow::Result<HeaderValue> {
        let token = match &self.token_file {
            Some(path) => fs::read_to_string(path)
                .with_context(|| format!("cannot read the token from {}", path.display()))?,
            None => self.token.clone().unwrap_or_default(),
        };
        let token = token.trim_start_matches('\u{feff}').trim();
        if token.is_empty() {
            return Err(Exit::Denied.because(
                "no token: set PENSTOCK_TOKEN, or name a file with --token-file. The admin's is in \
                 the server's PENSTOCK_ADMIN_TOKEN, or in admin.token in its data folder",
            ));
        }
        let mut value = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Exit::Denied.because("a token is one line of plain text"))?;
        value.set_sensitive(true);
        Ok(value)
    }
}

/// Also reads the address as a browser shows it, or with the API's own path at its end.
fn server_url(text: &str) -> anyhow::Result<Url> {
    let plain = |url: &Url| url.username().is_empty() && url.password().is_none();
    let mut url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && plain(url))
        .ok_or_else(|| {
            Exit::Usage.because(
                "PENSTOCK_URL or --url must start with http:// or https:// and hold no password, \
                 like http://127.0.0.1:8070",
            )
        })?;
    let prefix = url.path().trim_end_matches('/').trim_end_matches(BASE).to_owned();
    url.set_path(&prefix);
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

impl Client {
    /// `path` is under `/api/v1`, and holds no text from a user: see [`Self::request_item`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.url(path))
    }

    /// Addresses one member of a collection. Whatever `name` holds, it stays one segment.
    pub fn request_item(&self, method: Method, collection: &str, name: &str) -> RequestBuilder {
        let mut url = self.url(collection);
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.push(name);
        }
        self.http.request(method, url)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.json(self.request(Method::GET, path)).await
    }

    pub async fn query<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
    ) -> anyhow::Result<T> {
        self.json(self.request(Method::GET, path).query(query)).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        self.json(self.request(Method::POST, path).json(body)).await
    }

    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        self.decode(self.send(request).await?).await
    }

    pub async fn decode<T: DeserializeOwned>(&self, response: Response) -> anyhow::Result<T> {
        let body = response.bytes().await.map_err(|error| self.unreachable(&error))?;
        serde_json::from_slice(&body).with_context(|| {
            format!(
                "cannot read the reply from {}. Check PENSTOCK_URL, and that the server is no \
                 newer than this command",
                self.server
            )
        })
    }

    /// Any status but success becomes an error, with the exit code that fits.
    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        Err(self.refusal(response).await)
    }

    pub fn unreachable(&self, error: &reqwest::Error) -> anyhow::Error {
        let causes = anyhow::Chain::new(error);
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let Self { server, timeout, .. } = self;
        Exit::Unreachable.because(if error.is_timeout() {
            format!("{server} was silent for {timeout}. Check the server, or raise --timeout")
        } else if cause.contains("certificate") {
            format!(
                "cannot trust {server}: {cause}\nFor a private authority, name its certificate \
                 in PENSTOCK_CA or --ca. The address must be one that the certificate names."
            )
        } else {
            format!(
                "cannot reach {server}: {cause}\nCheck that `penstock serve` is running, and that \
                 PENSTOCK_URL or --url has its address, with https:// for TLS and else http://."
            )
        })
    }

    async fn refusal(&self, response: Response) -> anyhow::Error {
        let (server, status) = (&self.server, response.status());
        if let Some(location) = response.headers().get(LOCATION) {
            let target = String::from_utf8_lossy(location.as_bytes());
            return Exit::Unreachable.because(format!(
                "{server} redirects to {target}. Set PENSTOCK_URL to the server's final address"
            ));
        }
        let failure = response.json::<Failure>().await.unwrap_or_default();
        if failure.detail.is_empty() || status == StatusCode::NOT_FOUND && !self.has_api().await {
            return Exit::Unreachable.because(format!(
                "{server} answered {status}, and is not Penstock's admin API. Check PENSTOCK_URL, its \
                 path prefix, and any proxy on the way"
            ));
        }
        let message = match failure {
            Failure { problems, .. } if !problems.is_empty() => {
                format!("the rules were refused\n{}", Problems(problems))
            }
            Failure { detail, .. } if status == StatusCode::UNAUTHORIZED => {
                format!("{detail}\nSet PENSTOCK_TOKEN to a token of the server at {server}")
            }
            Failure { detail, .. } => detail,
        };
        match status.as_u16() {
            400 | 413 | 422 => Exit::Invalid.because(message),
            401 | 403 => Exit::Denied.because(message),
            404 => Exit::NotFound.because(message),
            409 | 412 | 428 => Exit::Conflict.because(message),
            408 | 429 | 502..=504 => Exit::Unreachable.because(message),
            _ => anyhow::anyhow!(message),
        }
    }

    /// Tells a wrong address from a wrong name: both get 404.
    async fn has_api(&self) -> bool {
        let session = self.request(Method::GET, "/session").send().await;
        session.is_ok_and(|reply| reply.status() != StatusCode::NOT_FOUND)
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.server.clone();
        url.set_path(&format!("{}{BASE}{path}", self.server.path().trim_end_matches('/')));
        url
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_paste_them() {
        for (typed, meant) in [
            ("http://a:8070", "http://a:8070/"),
            (" HTTP://a:8070/api/v1/ ", "http://a:8070/"),
            ("https://a/tools/limits/?range=5m#token=secret", "https://a/tools/limits"),
        ] {
            assert_eq!(server_url(typed).unwrap().as_str(), meant);
        }
        for typed in ["", "a:8070", "127.0.0.1:8070", "ftp://a", "http://me:secret@a"] {
            assert!(!server_url(typed).unwrap_err().to_string().contains("secret"));
        }
    }
}
