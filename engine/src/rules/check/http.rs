//! Header names, and the reply that a rule sends.

use std::fmt::Display;

use penstock_protocol::rules::{Response, quoted};

use super::Report;

const MAX_BODY: usize = 64 << 10;
const MAX_HEADERS: usize = 32;
const MAX_HEADER_NAME: usize = 256;
const MAX_HEADER_VALUE: usize = 1_024;

/// Envoy writes these itself, and a second copy would corrupt the reply.
const FRAMING: &[&str] = &[
    "connection",
    "content-length",
    "host",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(super) fn is_token(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    (1..=MAX_HEADER_NAME).contains(&text.len()) && text.bytes().all(is_allowed)
}

/// Says whether the name is sound.
pub(super) fn header_name(report: &mut Report, field: &dyn Display, name: &str) -> bool {
    let is_sound = is_token(name) && !name.contains(|c: char| c.is_ascii_uppercase());
    if !is_sound {
        let name = quoted(name);
        note!(report, field, "{name} is not a header's name: write it like `x-api-key`");
    }
    is_sound
}

pub(super) fn request_header(report: &mut Report, field: &dyn Display, name: &str) {
    let instead = match name {
        "host" | ":authority" => "host",
        ":path" => "path",
        ":method" => "method",
        _ => {
            header_name(report, field, name);
            return;
        }
    };
    note!(
        report,
        field,
        "Envoy has no such header: match on `{instead}s`, or use `{instead}` in a key"
    );
}

pub(super) fn response(report: &mut Report, response: &Response) {
    if response.status.is_some_and(|status| !(200..600).contains(&status)) {
        note!(report, "status", "must be from 200 to 599");
    }
    match &response.body {
        Some(body) if body.len() > MAX_BODY => {
            note!(report, "body", "keep it to {} KiB", MAX_BODY >> 10);
        }
        Some(body) if !body.is_empty() && matches!(response.status, Some(204 | 205 | 304)) => {
            note!(report, "body", "this status cannot have a body: remove one of them");
        }
        _ => {}
    }
    if response.headers.len() > MAX_HEADERS {
        return note!(report, "headers", "keep to {MAX_HEADERS} headers");
    }
    for (name, value) in &response.headers {
        let field = format!("headers.{}", quoted(name).trim_matches('`'));
        if name.starts_with(':') || FRAMING.contains(&name.as_str()) {
            note!(report, field, "Envoy sets this header itself: remove it");
        } else if header_name(report, &field, name)
            && (value.len() > MAX_HEADER_VALUE
                || value.contains(char::is_control)
                || value.trim() != value)
        {
            note!(
                report,
                field,
                "must be one line of up to {MAX_HEADER_VALUE} bytes, with no space at either end"
            );
        }
    }
}
