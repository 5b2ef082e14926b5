//! How a request fails.

use std::fmt::Display;
use std::io;

use allot_api::words::reason;
use allot_core::{QueueRefusal, Refusal};
use axum::Json;
use axum::body::to_bytes;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

const LONGEST_MESSAGE: usize = 16 << 10;

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

/// The body of every answer with a status from 400 up.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Problem {
    pub(crate) status: u16,
    /// For people.
    pub(crate) error: String,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, cause: impl Display) -> Self {
        Self { status: status.as_u16(), error: cause.to_string() }
    }

    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, cause)
    }

    pub(crate) fn gone() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the server went away without an answer")
    }
}

/// Names the field or the parameter that a value is wrong in.
pub(crate) trait InField<T> {
    fn in_field(self, name: &str) -> Result<T>;
}

impl<T, E: Display> InField<T> for Result<T, E> {
    fn in_field(self, name: &str) -> Result<T> {
        self.map_err(|cause| Problem::invalid(format_args!("{name}: {cause}")))
    }
}

impl From<io::Error> for Problem {
    fn from(cause: io::Error) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format_args!("cannot reach the server: {cause}"))
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        use Refusal::*;
        let status = match &refusal {
            NotOwner { .. } | NotOperator { .. } => StatusCode::FORBIDDEN,
            Queue(cause) if matches!(**cause, QueueRefusal::NoAccess { .. }) => {
                StatusCode::FORBIDDEN
            }
            NoSuchJob(_)
            | NoSuchTask { .. }
            | NoSuchNode { .. }
            | NoSuchDevice { .. }
            | NoSuchToken(_) => StatusCode::NOT_FOUND,
            Finished { .. } | NotFinished { .. } | KeyUsed(_) | StillThere(_) | Unreachable(_) => {
                StatusCode::CONFLICT
            }
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self::new(status, reason::refusal(&refusal))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(self)).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// axum's own refusals, as of a body that does not parse, are plain text or empty.
pub(crate) async fn as_json(response: Response) -> Response {
    let (status, kind) = (response.status(), response.headers().get(header::CONTENT_TYPE));
    if !status.is_client_error()
        || kind.is_some_and(|kind| !kind.as_bytes().starts_with(b"text/plain"))
    {
        return response;
    }
    match to_bytes(response.into_body(), LONGEST_MESSAGE).await.unwrap_or_default() {
        text if text.is_empty() => Problem::new(status, status),
        text => Problem::new(status, String::from_utf8_lossy(&text)),
    }
    .into_response()
}
