//! Calls to the admin API. Addresses are relative, so any path prefix works.

use gloo_net::http::{Method, RequestBuilder};
use leptos::prelude::*;
use penstock_protocol::{
    api::{BASE, CSRF_HEADER, Failure},
    sync::Revision,
};
use serde::{Serialize, de::DeserializeOwned};
use web_sys::AbortSignal;

use super::app;
use crate::model::route::{encode, with_query};

const TIMEOUT_MILLIS: u32 = 10_000;

#[must_use]
#[derive(Clone, PartialEq)]
pub struct Call {
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    body: Option<(&'static str, String)>,
    if_match: Option<String>,
}

pub struct Answer {
    pub body: String,
    pub etag: Option<String>,
}

pub fn call(method: Method, path: &str) -> Call {
    Call { method, path: path.to_owned(), query: Vec::new(), body: None, if_match: None }
}

pub fn get(path: &str) -> Call {
    call(Method::GET, path)
}

pub fn post(path: &str, body: &impl Serialize) -> Call {
    call(Method::POST, path).json(body)
}

pub fn on_rule(method: Method, name: &str) -> Call {
    call(method, &format!("/rules/{}", encode(name)))
}

impl Call {
    /// An empty value is left out.
    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.query.push((name, value.to_owned()));
        self
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        Self {
            body: serde_json::to_string(body).ok().map(|json| ("application/json", json)),
            ..self
        }
    }

    pub fn yaml(self, body: String) -> Self {
        Self { body: Some(("application/yaml", body)), ..self }
    }

    /// Makes the edit fail if what it changes is no longer as it was at `revision`.
    pub fn based_on(self, revision: &Revision) -> Self {
        Self { if_match: Some(revision.etag()), ..self }
    }

    /// `done` may run after its screen has closed, so it must not read that screen's signals.
    pub fn then<T: DeserializeOwned>(self, done: impl FnOnce(Result<T, Failure>) + 'static) {
        self.send(Box::new(move |answer| done(answer.and_then(|answer| answer.read()))));
    }

    pub fn send(self, done: Box<dyn FnOnce(Result<Answer, Failure>)>) {
        wasm_bindgen_futures::spawn_local(async move { done(self.fetch().await) });
    }

    async fn fetch(self) -> Result<Answer, Failure> {
        let query: Vec<_> = self.query.iter().map(|(name, value)| (*name, &**value)).collect();
        let mut request =
            RequestBuilder::new(&with_query(&format!(".{BASE}{}", self.path), &query))
                .method(self.method)
                .header(CSRF_HEADER, "1")
                .abort_signal(Some(&AbortSignal::timeout_with_u32(TIMEOUT_MILLIS)));
        if let Some(etag) = &self.if_match {
            request = request.header("if-match", etag);
        }
        let request = match self.body {
            Some((kind, body)) => request.header("content-type", kind).body(body),
            None => request.build(),
        };
        let response = request.map_err(unreachable)?.send().await.map_err(unreachable)?;
        let body = response.text().await.map_err(unreachable)?;
        if response.ok() {
            return Ok(Answer { body, etag: response.headers().get("etag") });
        }
        if response.status() == 401 {
            app().session.set(None);
        }
        // What a reverse proxy says in the server's place is not a `Failure`.
        let failure = serde_json::from_str(&body).ok().filter(|it: &Failure| !it.detail.is_empty());
        Err(failure
            .unwrap_or_else(|| failed(format!("The server answered {}.", response.status()))))
    }
}

impl Answer {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_str(&self.body)
            .map_err(|error| failed(format!("The server's answer cannot be read: {error}.")))
    }
}

fn unreachable(_: gloo_net::Error) -> Failure {
    failed("The server did not answer.".to_owned())
}

fn failed(detail: String) -> Failure {
    Failure { detail, ..Failure::default() }
}
