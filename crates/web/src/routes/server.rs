//! The server itself, and who is calling it.

use std::sync::Arc;
use std::time::Duration;

use allot_api::{Reloaded, Token};
use allot_protocol::client::{Ask, Reply};
use allot_protocol::token::Secret;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;

use super::path::Path;
use crate::guard::Site;
use crate::line::{Line, ask};
use crate::problem::{Problem, Result};

/// For the answer to get out before the server stops.
const LAST_WORD: Duration = Duration::from_millis(100);

#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    /// Always `ok`.
    status: &'static str,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Caller {
    user: String,
    /// The server runs as this user.
    operator: bool,
    /// Of allot.
    version: &'static str,
}

#[derive(Serialize, ToSchema)]
pub(super) struct TokenList {
    tokens: Vec<Token>,
}

/// Say that the server's loop answers. It needs no token
#[utoipa::path(get, path = "/health", tag = "server", security(()), responses((status = OK, body = Health, description = "It does")))]
pub(super) async fn get_health(State(site): State<Arc<Site>>) -> Result<Json<Health>> {
    // Only the loop can refuse a secret.
    match Line::open(&site, Secret::random()).await {
        Err(problem) if problem.status != StatusCode::UNAUTHORIZED => Err(problem),
        _ => Ok(Json(Health { status: "ok" })),
    }
}

/// Say whose the token is
#[utoipa::path(get, path = "/me", tag = "server", responses((status = OK, body = Caller, description = "The caller")))]
pub(super) async fn get_caller(line: Line) -> Result<Json<Caller>> {
    let (user, operator) = ask!(line, Ask::WhoAmI { token: None }, Reply::You { user, is_operator, .. } => (user, is_operator));
    Ok(Json(Caller { user, operator, version: env!("CARGO_PKG_VERSION") }))
}

/// Sign out: revoke the very token or sign-in that this comes with
#[utoipa::path(delete, path = "/me", tag = "server", responses((status = NO_CONTENT, description = "It has ended")))]
pub(super) async fn sign_out(
    line: Line,
    State(site): State<Arc<Site>>,
) -> Result<impl IntoResponse> {
    let id = ask!(line, Ask::WhoAmI { token: None }, Reply::You { token: Some(id), .. } => id);
    line.ask(Ask::RevokeToken(id)).await?;
    Ok((StatusCode::NO_CONTENT, site.cookie("")))
}

/// List the caller's tokens or, for the operator, all
#[utoipa::path(get, path = "/tokens", tag = "server", responses((status = OK, body = TokenList, description = "Without their secrets")))]
pub(super) async fn list_tokens(line: Line) -> Result<Json<TokenList>> {
    Ok(Json(
        ask!(line, Ask::Tokens, Reply::Tokens(all) => TokenList { tokens: all.iter().map(Token::new).collect() }),
    ))
}

/// Revoke a token
#[utoipa::path(delete, path = "/tokens/{id}", tag = "server", responses((status = NO_CONTENT, description = "It has ended")))]
pub(super) async fn revoke_token(line: Line, Path(id): Path<u64>) -> Result<StatusCode> {
    line.ask(Ask::RevokeToken(id)).await.map(|_| StatusCode::NO_CONTENT)
}

/// Take up the edited configuration: all of it or, on any error, none
#[utoipa::path(post, path = "/reload", tag = "server", responses((status = OK, body = Reloaded, description = "It is in effect")))]
pub(super) async fn reload(line: Line) -> Result<Json<Reloaded>> {
    let reload = Ask::Reload { named: None, usual: None };
    let Reply::Reloaded { path, warnings, retired, .. } = line.ask(reload).await? else {
        return Err(Problem::gone());
    };
    Ok(Json(Reloaded::new(&path, warnings, &retired)))
}

/// Stop the server. Tasks run on
#[utoipa::path(post, path = "/shutdown", tag = "server", responses((status = ACCEPTED, description = "It is about to stop")))]
pub(super) async fn shut_down(line: Line) -> Result<StatusCode> {
    // Nothing is answered once it stops, so a change of nothing shows first whether it would.
    line.ask(Ask::Change { jobs: Vec::new(), changes: Vec::new() }).await?;
    if !ask!(line, Ask::WhoAmI { token: None }, Reply::You { is_operator, .. } => is_operator) {
        return Err(line.ask(Ask::Shutdown).await.err().unwrap_or_else(Problem::gone));
    }
    tokio::spawn(async move {
        tokio::time::sleep(LAST_WORD).await;
        line.ask(Ask::Shutdown).await
    });
    Ok(StatusCode::ACCEPTED)
}
