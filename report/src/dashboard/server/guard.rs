//! Who is let in. Every request passes here before anything is read or done.
//!
//! There is no cookie, as a browser would send one to every port of this host. The page's script keeps the token in
//! storage that is this port's alone, and sends it as a header.

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use pipe_host::{Error, Result};
use serde::Deserialize;
use serde_json::json;

use super::connections::Admitted;
use super::{routes, webhook};
use crate::dashboard::render;

const SHORTEST_TOKEN: usize = 16;
const NO_TOKEN: &str = "Open the address that `pipe serve` printed, with its token.\n";
const LOOPBACK: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];
const ALWAYS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub struct Tokens {
    pub full: String,
    /// It opens the webhook and nothing else.
    webhook: Option<String>,
}

#[derive(Deserialize)]
struct InAddress {
    token: String,
}

type Refusal = (StatusCode, &'static str);

/// 128 random bits.
pub fn unguessable() -> String {
    format!("{:032x}", rand::random::<u128>())
}

impl Tokens {
    pub fn new() -> Result<Self> {
        Ok(Self {
            full: chosen("PIPE_SERVE_TOKEN")?.unwrap_or_else(unguessable),
            webhook: chosen("PIPE_WEBHOOK_TOKEN")?,
        })
    }
}

fn chosen(variable: &str) -> Result<Option<String>> {
    let Some(token) = std::env::var_os(variable) else { return Ok(None) };
    let token = token.to_string_lossy().trim().to_owned();
    if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    {
        return Err(Error::input(format!(
            "{variable} must be {SHORTEST_TOKEN} or more letters, digits, - and _: `openssl rand -hex 16` makes one"
        )));
    }
    Ok(Some(token))
}

/// BLAKE3's hashes compare in constant time, and hide the length too.
fn same(left: &str, right: &str) -> bool {
    blake3::hash(left.as_bytes()) == blake3::hash(right.as_bytes())
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Any port will do, since a tunnel may end at another.
fn is_loopback(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    LOOPBACK.iter().any(|known| known.eq_ignore_ascii_case(name))
}

impl Tokens {
    fn admit(&self, request: &Request) -> Result<(), Refusal> {
        let headers = request.headers();
        let host = text(headers, header::HOST).filter(|host| is_loopback(host));
        let host = host.ok_or((StatusCode::FORBIDDEN, "This server answers only to 127.0.0.1 and localhost.\n"))?;
        let origin = text(headers, header::ORIGIN);
        if origin.is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return Err((StatusCode::FORBIDDEN, "Requests from other sites are refused.\n"));
        }
        let in_address = Query::<InAddress>::try_from_uri(request.uri()).ok().map(|query| query.0.token);
        let bearer = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let is_given = |token: &str| in_address.as_deref().into_iter().chain(bearer).any(|given| same(given, token));
        let opens_webhook = || request.uri().path() == webhook::PATH && self.webhook.as_deref().is_some_and(is_given);
        if is_given(&self.full) || opens_webhook() { Ok(()) } else { Err((StatusCode::UNAUTHORIZED, NO_TOKEN)) }
    }
}

/// A browser follows a link without the token. It gets a page with no data, whose script asks again with it.
fn signed_out() -> Option<Response> {
    let nonce = unguessable();
    let page = render::page("signed-out.html", &json!({"project": "", "live": true, "nonce": nonce})).ok()?;
    Some(routes::html(StatusCode::UNAUTHORIZED, &nonce, page))
}

pub async fn check(State(tokens): State<Arc<Tokens>>, request: Request, next: Next) -> Response {
    let wants_page = text(request.headers(), header::ACCEPT).is_some_and(|kinds| kinds.contains("text/html"));
    let mut response = match tokens.admit(&request) {
        Ok(()) => {
            request.extensions().get().into_iter().for_each(Admitted::set);
            next.run(request).await
        }
        Err(refusal @ (StatusCode::UNAUTHORIZED, _)) if wants_page => {
            signed_out().unwrap_or_else(|| refusal.into_response())
        }
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in ALWAYS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_names_are_ours() {
        assert!(["127.0.0.1:80", "LOCALHOST:9", "localhost", "[::1]:7", "[::1]"].into_iter().all(is_loopback));
        assert!(!["", "localhost.test", "127.0.0.1.test:80", "localhost:80@a.test"].into_iter().any(is_loopback));
    }
}
