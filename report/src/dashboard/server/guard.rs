//! Who is let in. Every request passes here before anything is read or done.

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use pipe_engine::{Error, Result};
use serde::Deserialize;

use super::webhook;

const SHORTEST_TOKEN: usize = 16;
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

pub struct Guard {
    tokens: Tokens,
    /// Browsers share cookies between ports, so each server's has a name of its own.
    cookie: String,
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

impl Guard {
    pub fn new(tokens: Tokens, port: u16) -> Arc<Self> {
        Arc::new(Self { tokens, cookie: format!("pipe_{port}=") })
    }

    /// Gives whether the request's address held the token, which is then to be kept in a cookie.
    fn admit(&self, request: &Request) -> Result<bool, Refusal> {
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
        if is_given(&self.tokens.full) {
            return Ok(in_address.is_some());
        }
        if request.uri().path() == webhook::PATH && self.tokens.webhook.as_deref().is_some_and(is_given) {
            return Ok(false);
        }
        let cookies = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let is_ours =
            |cookie: &str| cookie.trim().strip_prefix(&self.cookie).is_some_and(|it| same(it, &self.tokens.full));
        if !cookies.into_iter().any(|line| line.split(';').any(is_ours)) {
            return Err((StatusCode::UNAUTHORIZED, "Open the address that `pipe serve` printed, with its token.\n"));
        }
        // A browser sends the cookie unasked, so it changes something only from a page of ours.
        if origin.is_none() && !matches!(*request.method(), Method::GET | Method::HEAD) {
            return Err((StatusCode::FORBIDDEN, "Without an Origin header, give the token as a bearer token.\n"));
        }
        Ok(false)
    }
}

pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.admit(&request) {
        Ok(keep) => {
            let cookie = format!("{}{}; Path=/; HttpOnly; SameSite=Strict", guard.cookie, guard.tokens.full);
            (keep.then_some([(header::SET_COOKIE, cookie)]), next.run(request).await).into_response()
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
