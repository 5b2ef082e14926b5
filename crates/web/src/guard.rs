//! Who is calling, and keeping other sites from calling in a user's name.

use std::os::unix::net::UnixStream;
use std::sync::Arc;

use allot_protocol::client::{Ask, Reply};
use allot_protocol::token::Secret;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use crate::line::{Line, ask};
use crate::pages;
use crate::problem::{Problem, Result};

pub(crate) const SIGN_IN: &str = "/sign-in";
const SESSION_SECONDS: u32 = 30 * 24 * 3600;

const POLICY: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) struct Site {
    pub(crate) port: u16,
    /// As browsers know it.
    pub(crate) url: String,
    pub(crate) dial: Box<dyn Fn(UnixStream, Secret) + Send + Sync>,
}

#[derive(Deserialize)]
pub(crate) struct Code {
    code: String,
}

pub fn sign_in_link(url: &str, secret: &str) -> String {
    format!("{url}{SIGN_IN}?code={secret}")
}

impl Site {
    /// With an empty value, it deletes the cookie. Its name has the port, since cookies know none.
    pub(crate) fn cookie(&self, value: &str) -> [(HeaderName, String); 1] {
        let age = if value.is_empty() { 0 } else { SESSION_SECONDS };
        let secure = if self.url.starts_with("https:") { "; Secure" } else { "" };
        [(
            header::SET_COOKIE,
            format!(
                "allot_{}={value}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{secure}",
                self.port
            ),
        )]
    }

    fn session<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        let (all, name) =
            (headers.get_all(header::COOKIE).into_iter(), format!("allot_{}=", self.port));
        let mut cookies =
            all.filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
        cookies.find_map(|cookie| cookie.trim().strip_prefix(&name))
    }

    /// A browser says where a page is from, and no page can make it lie. Another port is another site.
    fn is_own_page(&self, headers: &HeaderMap) -> bool {
        let text = |name| headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
        match (text("sec-fetch-site"), text("origin")) {
            (Some(site), _) => site == "same-origin",
            (None, Some(origin)) => {
                origin == self.url
                    || origin.split_once("://").is_some_and(|(_, host)| Some(host) == text("host"))
            }
            (None, None) => false,
        }
    }

    async fn admit(&self, headers: &HeaderMap, is_safe: bool) -> Result<Line> {
        let unknown = |cause| Problem::new(StatusCode::UNAUTHORIZED, cause);
        let given = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let text = match (
            given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")),
            self.session(headers),
        ) {
            (Some((_, token)), _) => token,
            (None, Some(session)) if is_safe || self.is_own_page(headers) => session,
            (None, Some(_)) => {
                return Err(Problem::new(
                    StatusCode::FORBIDDEN,
                    "a sign-in counts only for the dashboard's own pages",
                ));
            }
            (None, None) => {
                return Err(unknown(
                    "send `Authorization: Bearer TOKEN` with a token from `allot token create --api`, or sign in with `allot dashboard`",
                ));
            }
        };
        Line::open(
            self,
            Secret::from_text(text).ok_or(unknown("the token is incomplete or mistyped"))?,
        )
        .await
    }
}

/// In front of every route but those of health and of signing in.
pub(crate) async fn require_sign_in(
    State(site): State<Arc<Site>>,
    mut request: Request,
    next: Next,
) -> Response {
    match site.admit(request.headers(), request.method().is_safe()).await {
        Ok(line) => {
            request.extensions_mut().insert(line);
            next.run(request).await
        }
        Err(problem) if problem.status == 401 && pages::is_page(request.uri().path()) => {
            pages::signed_out()
        }
        Err(problem) => problem.into_response(),
    }
}

pub(crate) async fn sign_in(
    State(site): State<Arc<Site>>,
    Query(Code { code }): Query<Code>,
    headers: HeaderMap,
) -> Response {
    let redeem = async || {
        let line = Line::open(&site, Secret::from_text(&code).ok_or_else(Problem::gone)?).await?;
        Ok::<_, Problem>(ask!(line, Ask::Redeem { link: None }, Reply::Token { text, .. } => text))
    };
    match redeem().await {
        Ok(session) => (site.cookie(&session), Redirect::to("/")).into_response(),
        // The same browser has opened the link again.
        Err(_) if site.admit(&headers, true).await.is_ok() => Redirect::to("/").into_response(),
        Err(_) => pages::signed_out(),
    }
}

pub(crate) async fn add_policy(mut response: Response) -> Response {
    for (name, value) in POLICY {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
