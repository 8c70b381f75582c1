//! Every error leaves as `application/problem+json`.

use std::fmt::Display;

use axum::{
    Json,
    body::to_bytes,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use penstock_protocol::{api::Failure, rules::Problems};

use crate::{
    access::{Refusal, TokenError},
    bans::BanError,
    db::DbError,
    rulebook::EditError,
};

const PROBLEM_JSON: HeaderValue = HeaderValue::from_static("application/problem+json");

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub struct Error {
    status: StatusCode,
    body: Box<Failure>,
    retry_after_ms: Option<u64>,
}

impl Error {
    pub fn new(status: StatusCode, detail: impl Display) -> Self {
        let body = Failure {
            status: status.as_u16(),
            title: status.canonical_reason().unwrap_or_default().to_owned(),
            detail: detail.to_string(),
            ..Failure::default()
        };
        Self { status, body: Box::new(body), retry_after_ms: None }
    }

    pub fn invalid(field: &str, message: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, format!("{field}: {message}")).at(field)
    }

    pub fn not_found(detail: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn detail(&self) -> &str {
        &self.body.detail
    }

    pub fn at(mut self, field: &str) -> Self {
        self.body.field = Some(field.to_owned()).filter(|field| !field.is_empty());
        self
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.body)).into_response();
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, PROBLEM_JSON);
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if let Some(wait_ms) = self.retry_after_ms {
            headers.insert(header::RETRY_AFTER, wait_ms.div_ceil(1_000).into());
        }
        response
    }
}

/// Gives the errors that axum and its layers make the same form as ours.
pub async fn as_problem(response: Response) -> Response {
    let status = response.status();
    if status.as_u16() < 400 || response.headers().get(header::CONTENT_TYPE) == Some(&PROBLEM_JSON)
    {
        return response;
    }
    let text = to_bytes(response.into_body(), 4_096).await.unwrap_or_default();
    let detail = match status {
        StatusCode::METHOD_NOT_ALLOWED => "this path does not take this method".into(),
        _ => String::from_utf8_lossy(&text),
    };
    Error::new(status, detail).into_response()
}

impl From<crate::quota::Unavailable> for Error {
    fn from(error: crate::quota::Unavailable) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unknown => {
                Self::new(StatusCode::UNAUTHORIZED, "the token is wrong, revoked or expired")
            }
            Refusal::Throttled { wait_ms } => {
                let detail = "too many wrong tokens from this address; wait a minute";
                Self {
                    retry_after_ms: Some(wait_ms),
                    ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail)
                }
            }
        }
    }
}

impl From<DbError> for Error {
    fn from(error: DbError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<Problems> for Error {
    fn from(problems: Problems) -> Self {
        let field = problems.0.first().map_or("", |problem| &problem.path);
        let mut error = Self::new(StatusCode::UNPROCESSABLE_ENTITY, &problems).at(field);
        error.body.problems = problems.0;
        error
    }
}

impl From<EditError> for Error {
    fn from(error: EditError) -> Self {
        let status = match error {
            EditError::Invalid(problems) => return problems.into(),
            EditError::Conflict(_) => StatusCode::PRECONDITION_FAILED,
            EditError::Unconditional => StatusCode::PRECONDITION_REQUIRED,
            EditError::NoSuchRule => StatusCode::NOT_FOUND,
            EditError::Watched(_) => StatusCode::CONFLICT,
            EditError::Storage(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<TokenError> for Error {
    fn from(error: TokenError) -> Self {
        match error {
            TokenError::Invalid { field, message } => Self::invalid(field, message),
            TokenError::Taken(_) => Self::new(StatusCode::CONFLICT, error).at("name"),
            TokenError::TooMany | TokenError::BuiltIn(_) => Self::new(StatusCode::CONFLICT, error),
            TokenError::Unknown => Self::not_found(error),
            TokenError::Storage(error) => error.into(),
        }
    }
}

impl From<BanError> for Error {
    fn from(error: BanError) -> Self {
        match error {
            BanError::TooMany => Self::new(StatusCode::CONFLICT, error),
            BanError::Storage(error) => error.into(),
        }
    }
}
