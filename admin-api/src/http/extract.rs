//! Reads bodies and queries, with errors that name the field.

use std::fmt::Display;

use axum::{
    RequestExt,
    body::Bytes,
    extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Request},
    http::{StatusCode, header, request::Parts},
};
use penstock_engine::rules::MAX_FILE_BYTES;
use serde::de::DeserializeOwned;

use super::{Error, Result};

const MAX_JSON_BYTES: usize = 256 << 10;

/// A small JSON body, whatever its content type claims, so that `curl -d` works.
pub struct Body<T>(pub T);

pub struct Query<T>(pub T);

/// A body of at most `LIMIT` bytes.
pub struct Raw<const LIMIT: usize>(pub Bytes);

/// Rules as YAML or JSON.
pub struct RuleText(pub String);

impl<S: Send + Sync, const LIMIT: usize> FromRequest<S> for Raw<LIMIT> {
    type Rejection = Error;

    async fn from_request(mut request: Request, _: &S) -> Result<Self> {
        let too_large = || {
            let detail = format!("the body is over this route's limit of {} KiB", LIMIT >> 10);
            Error::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
        };
        let length = request.headers().get(header::CONTENT_LENGTH);
        if length.and_then(|length| length.to_str().ok()?.parse().ok()) > Some(LIMIT) {
            return Err(too_large());
        }
        DefaultBodyLimit::max(LIMIT).apply(&mut request);
        request.extract::<Bytes, _>().await.map(Self).map_err(|error| match error.status() {
            StatusCode::PAYLOAD_TOO_LARGE => too_large(),
            status => Error::new(status, error.body_text()),
        })
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let Raw(bytes) = Raw::<MAX_JSON_BYTES>::from_request(request, state).await?;
        from_json(&bytes).map(Self)
    }
}

impl<S: Send + Sync> FromRequest<S> for RuleText {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let Raw(bytes) = Raw::<MAX_FILE_BYTES>::from_request(request, state).await?;
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(Self(text.into_owned())),
            _ => Err(Error::new(StatusCode::BAD_REQUEST, "the body is not UTF-8")),
        }
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let query = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        query.map(Self).map_err(|error| unreadable("query", &error))
    }
}

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // Tracking the path slows reading down, so that is left to a second try.
    serde_json::from_slice(bytes).map_err(|plain| {
        let again = &mut serde_json::Deserializer::from_slice(bytes);
        match serde_path_to_error::deserialize::<_, T>(again) {
            Err(located) if plain.is_data() => unreadable("body", &located),
            _ => Error::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {plain}")),
        }
    })
}

fn unreadable(what: &str, error: &serde_path_to_error::Error<impl Display>) -> Error {
    let detail = format!("bad {what}: {error}");
    Error::new(StatusCode::BAD_REQUEST, detail).at(error.path().to_string().trim_start_matches('.'))
}

/// Refuses free text that is too long to keep.
pub fn at_most(field: &str, text: &str, characters: usize) -> Result<()> {
    if text.chars().count() > characters {
        return Err(Error::invalid(field, format!("may have at most {characters} characters")));
    }
    Ok(())
}
