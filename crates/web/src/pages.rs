//! Serving the dashboard.

use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};

use crate::problem::Problem;

pub(crate) fn is_page(path: &str) -> bool {
    !path.starts_with("/api/") && path != "/metrics"
}

pub(crate) async fn page(method: Method, uri: Uri) -> Response {
    match allot_dashboard::file(uri.path()).filter(|_| method.is_safe()) {
        Some((kind, text)) => ([(header::CONTENT_TYPE, kind)], text).into_response(),
        None => Problem::new(
            StatusCode::NOT_FOUND,
            format_args!("there is no route {method} {}", uri.path()),
        )
        .into_response(),
    }
}

/// It can load no style sheet, and has nothing in it that a caller has chosen.
pub(crate) fn signed_out() -> Response {
    let policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
    (
        StatusCode::UNAUTHORIZED,
        [(header::CONTENT_SECURITY_POLICY, policy)],
        Html(allot_dashboard::SIGNED_OUT),
    )
        .into_response()
}
