//! The files that anyone may fetch: the dashboard and the filter.

use std::io::Read;

use axum::{
    http::{HeaderMap, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use flate2::read::GzDecoder;

use super::{Error, Result};
use crate::{assets, server::blocking};

pub async fn dashboard(method: Method, uri: Uri, request: HeaderMap) -> Result<Response> {
    let name = uri.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let file =
        assets::dashboard_file(name).filter(|_| matches!(method, Method::GET | Method::HEAD));
    let file = file.ok_or_else(|| Error::not_found("no such path; see /api/v1/openapi.json"))?;
    let says = |name, word: &str| {
        request.get(name).and_then(|value| value.to_str().ok()).is_some_and(|it| it.contains(word))
    };
    let headers = [
        (header::CONTENT_TYPE, file.content_type),
        (header::ETAG, &file.etag),
        (header::CACHE_CONTROL, "no-cache"),
        (header::VARY, "accept-encoding"),
    ];
    if says(header::IF_NONE_MATCH, &file.etag) {
        return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    if says(header::ACCEPT_ENCODING, "gzip") {
        return Ok((headers, [(header::CONTENT_ENCODING, "gzip")], file.gzip).into_response());
    }
    let unpack = || {
        let mut plain = Vec::new();
        GzDecoder::new(file.gzip).read_to_end(&mut plain).map(|_| plain)
    };
    let plain = blocking(unpack).await;
    let plain = plain.map_err(|error| Error::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok((headers, plain).into_response())
}

pub async fn filter() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/wasm")], assets::FILTER)
}

pub async fn filter_sha256() -> &'static str {
    assets::filter_sha256()
}
