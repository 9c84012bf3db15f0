//! The routes, and how a page or a failure becomes a response.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router, middleware};
use pipe_engine::record::{Kind, RunSearch, Status};
use pipe_engine::time::Moment;
use pipe_host::{Error, Halt, Result};

use super::actions::{self, DecisionRequest, Explaining, Replying};
use super::guard::{self, Tokens};
use super::{Backend, BackendHandle, webhook};
use crate::dashboard::{Filter, Pages};

/// How long a decision's answer waits for the run to go on, so that a quick failure is shown in the page.
const DECISION_WAIT: Duration = Duration::from_secs(2);
/// What is read from files, not from the record, is at most this stale on an open page.
const REFRESH_MS: i64 = 30_000;

/// Why a request was not met.
pub struct Problem(pub StatusCode, pub String);

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let wrong = matches!(error, Error::Input(_));
        Self(if wrong { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR }, error.to_string())
    }
}

impl From<Halt> for Problem {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Error(error) => error.into(),
            other => Self(StatusCode::SERVICE_UNAVAILABLE, other.to_string()),
        }
    }
}

pub fn all(handle: BackendHandle, tokens: Tokens) -> Router {
    Router::new()
        .route("/", get(overview))
        .route("/runs", get(runs))
        .route("/runs/{id}", get(run))
        .route("/runs/{id}/decision", post(decide))
        .route("/runs/{id}/reply", post(reply))
        .route("/runs/{id}/explanation", get(explanation).post(explain))
        .route("/compare", get(compare))
        .route("/studies", get(studies))
        .route(webhook::PATH, post(signal))
        .fallback(nowhere)
        .with_state(handle)
        .layer(DefaultBodyLimit::max(webhook::BODY_BYTES))
        .layer(middleware::from_fn_with_state(Arc::new(tokens), guard::check))
}

async fn overview(State(handle): State<BackendHandle>, headers: HeaderMap) -> Response {
    show(handle, headers, |backend, pages| {
        Ok(pages.overview(backend.findings()?, backend.record.deliveries().waiting()?)?)
    })
    .await
}

async fn studies(State(handle): State<BackendHandle>, headers: HeaderMap) -> Response {
    show(handle, headers, |backend, pages| Ok(pages.studies(&backend.findings()?)?)).await
}

async fn runs(State(handle): State<BackendHandle>, headers: HeaderMap, Query(filter): Query<Filter>) -> Response {
    show(handle, headers, move |_, pages| Ok(pages.runs(&filter)?)).await
}

async fn run(State(handle): State<BackendHandle>, headers: HeaderMap, Path(id): Path<String>) -> Response {
    show(handle, headers, move |backend, pages| Ok(pages.run(&actions::find(backend, &id)?.report.id)?)).await
}

async fn explanation(State(handle): State<BackendHandle>, headers: HeaderMap, Path(id): Path<String>) -> Response {
    show(handle, headers, move |backend, pages| Ok(pages.explain(&actions::find(backend, &id)?.report.id)?)).await
}

async fn compare(
    State(handle): State<BackendHandle>,
    headers: HeaderMap,
    query: Query<Vec<(String, String)>>,
) -> Response {
    let names: Vec<String> = query.0.into_iter().filter(|(key, _)| key == "run").map(|(_, name)| name).collect();
    show(handle, headers, move |_, pages| Ok(pages.compare(&names)?)).await
}

async fn nowhere(State(handle): State<BackendHandle>) -> Response {
    refuse(handle, Problem(StatusCode::NOT_FOUND, "there is no page at this address".into())).await
}

async fn decide(
    State(handle): State<BackendHandle>,
    Path(id): Path<String>,
    Form(ruling): Form<DecisionRequest>,
) -> Response {
    let checked = handle.send(move |backend| actions::check(backend, &id, ruling)).await;
    let decided = match checked.unwrap_or_else(|_| Err(Halt::Interrupted.into())) {
        Ok(decided) => decided,
        Err(problem) => return refuse(handle, problem).await,
    };
    let back = Redirect::to(&format!("/runs/{}", decided.run.report.id));
    match tokio::time::timeout(DECISION_WAIT, handle.send(move |backend| decided.carry_out(backend))).await {
        Ok(Ok(Err(error))) => refuse(handle, error.into()).await,
        _ => back.into_response(),
    }
}

async fn reply(State(handle): State<BackendHandle>, Path(id): Path<String>, Form(said): Form<Replying>) -> Response {
    let checked = handle.send(move |backend| actions::check_reply(backend, &id, &said).map(|run| (run, said))).await;
    let (run, said) = match checked.unwrap_or_else(|_| Err(Halt::Interrupted.into())) {
        Ok(checked) => checked,
        Err(problem) => return refuse(handle, problem).await,
    };
    let back = Redirect::to(&format!("/runs/{}", run.report.id));
    match tokio::time::timeout(DECISION_WAIT, handle.send(move |backend| actions::reply(backend, &run, &said))).await {
        Ok(Ok(Err(error))) => refuse(handle, error.into()).await,
        _ => back.into_response(),
    }
}

async fn explain(
    State(handle): State<BackendHandle>,
    Path(id): Path<String>,
    Form(said): Form<Explaining>,
) -> Response {
    let judged = handle.send(move |backend| actions::explain(backend, &id, &said)).await;
    match judged.unwrap_or_else(|_| Err(Halt::Interrupted.into())) {
        Ok(next) => Redirect::to(&next).into_response(),
        Err(problem) => refuse(handle, problem).await,
    }
}

async fn signal(
    State(handle): State<BackendHandle>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    answer(handle, move |backend| webhook::take(backend, &headers, body)).await
}

async fn answer(handle: BackendHandle, task: impl FnOnce(&Backend<'_>) -> Response + Send + 'static) -> Response {
    handle.send(task).await.unwrap_or_else(|_| StatusCode::SERVICE_UNAVAILABLE.into_response())
}

async fn refuse(handle: BackendHandle, problem: Problem) -> Response {
    answer(handle, move |backend| backend.page(|_| Err(problem))).await
}

/// An open page asks for itself again and again, and is drawn anew only when something has changed.
async fn show(
    handle: BackendHandle,
    headers: HeaderMap,
    draw: impl FnOnce(&Backend<'_>, Pages<'_>) -> Result<String, Problem> + Send + 'static,
) -> Response {
    answer(handle, move |backend| match backend.version() {
        Ok(version) if headers.get(header::IF_NONE_MATCH).is_some_and(|seen| *seen == *version) => {
            StatusCode::NOT_MODIFIED.into_response()
        }
        Ok(version) => ([(header::ETAG, version)], backend.page(|pages| draw(backend, pages))).into_response(),
        Err(error) => backend.page(|_| Err(error.into())),
    })
    .await
}

impl Backend<'_> {
    /// It changes with each write to the record, and when the process of a run dies, which writes nothing.
    fn version(&self) -> Result<String> {
        let revision = self.record.revision()?;
        let running = RunSearch { kind: Kind::Real, status: Some(Status::Running), text: "", before: None, limit: 50 };
        let alive = running.fetch(self.record)?.iter().filter(|run| run.report.status == Status::Running).count();
        Ok(format!("\"{}-{revision}-{alive}-{}\"", std::process::id(), Moment::now().0 / REFRESH_MS))
    }

    fn page(&self, draw: impl FnOnce(Pages<'_>) -> Result<String, Problem>) -> Response {
        let nonce = guard::unguessable();
        let pages = Pages { record: self.record, project: self.project, nonce: Some(&nonce) };
        let (status, page) = match draw(pages) {
            Ok(page) => (StatusCode::OK, page),
            Err(Problem(status, message)) => {
                match pages.problem(status.canonical_reason().unwrap_or("Error"), &message) {
                    Ok(page) => (status, page),
                    Err(_) => return (status, message).into_response(),
                }
            }
        };
        html(status, &nonce, page)
    }
}

/// A page whose script and style have `nonce`.
pub fn html(status: StatusCode, nonce: &str, page: String) -> Response {
    let policy = format!(
        "default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; img-src data:; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    );
    (status, [(header::CONTENT_SECURITY_POLICY, policy)], Html(page)).into_response()
}
