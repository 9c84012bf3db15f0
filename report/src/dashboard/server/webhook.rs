//! The webhook. A signal is in the record before it is acknowledged, and the queue is read from there.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use pipe_engine::record::{Deliveries, Intake, Parent, Record, Report, Status};
use pipe_engine::run::RunRequest;
use pipe_engine::tasks::{self, Task};
use pipe_engine::time::Moment;
use pipe_host::cancel::Cancel;
use pipe_host::files::Hash;
use pipe_host::{Error, Halt, Result, text};
use serde_json::{Value, json};

use super::routes::Problem;
use super::{Backend, actions};

pub const PATH: &str = "/signals";
pub const BODY_BYTES: usize = 1 << 20;

/// For how long a delivery with no id is known by its signal.
const SAME_SIGNAL_MS: i64 = 86_400_000;
const ID_HEADERS: [&str; 3] = ["idempotency-key", "webhook-id", "x-github-delivery"];
/// The parent of the runs that deliveries make. Each is named by its delivery's ticket.
const PARENT: &str = "webhook";

struct Delivery {
    /// The sender's name for it.
    id: Option<String>,
    signal: String,
}

pub fn take(backend: &Backend<'_>, headers: &HeaderMap, body: Result<Bytes, BytesRejection>) -> Response {
    match acknowledge(backend, headers, body) {
        Ok((status, receipt)) => (status, Json(receipt)).into_response(),
        Err(Problem(status, error)) => {
            let later = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
            (status, later.then_some([(header::RETRY_AFTER, "60")]), Json(json!({"error": error}))).into_response()
        }
    }
}

fn acknowledge(
    backend: &Backend<'_>,
    headers: &HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<(StatusCode, Value), Problem> {
    let unread = |cause: BytesRejection| Problem(cause.status(), "the body must arrive whole and within 1 MiB".into());
    let mut delivery = Delivery::read(headers, &body.map_err(unread)?)?;
    delivery.signal = actions::secrets(backend).seal(&delivery.signal);
    let refuse = |status, message: String| Err(Problem(status, message));
    let (status, ticket) = match delivery.queue(backend.record, Moment::now())? {
        Intake::Queued(ticket) => (StatusCode::ACCEPTED, ticket),
        Intake::Repeated(ticket) => (StatusCode::OK, ticket),
        Intake::Clash => return refuse(StatusCode::CONFLICT, "this id was given to another signal".into()),
        Intake::TooFast => {
            return refuse(
                StatusCode::TOO_MANY_REQUESTS,
                format!("at most {} signals a minute", Deliveries::PER_MINUTE),
            );
        }
        Intake::Full => {
            return refuse(StatusCode::SERVICE_UNAVAILABLE, format!("{} signals already wait", Deliveries::CAPACITY));
        }
    };
    let run = backend.record.runs().child(&parent(&ticket))?.map(|run| run.report.id);
    Ok((status, json!({"delivery": ticket, "duplicate": status == StatusCode::OK, "run": run})))
}

impl Delivery {
    fn read(headers: &HeaderMap, body: &[u8]) -> Result<Self> {
        let given = |name: &str| headers.get(name).map(|value| text::decode(value.as_bytes()).trim().to_owned());
        let id = ID_HEADERS.into_iter().filter_map(given).find(|id| !id.is_empty());
        let text = tasks::read_signal(body)?;
        let fields = match serde_json::from_str::<Value>(&text) {
            Ok(fields) => fields,
            Err(cause) if given("content-type").is_some_and(|kind| kind.to_lowercase().contains("json")) => {
                return Err(Error::input(format!("the body is not the JSON that its type says: {cause}")));
            }
            Err(_) => Value::Null,
        };
        // Any other JSON is some service's event, and is the signal as a whole. Its `id` may name a thing, not a delivery.
        let Some(signal) = fields.get("signal") else { return Ok(Self { id, signal: text }) };
        let signal = signal.as_str().ok_or_else(|| Error::input("`signal` must be a string"))?;
        let named = fields.get("id").filter(|id| !id.is_null());
        let named =
            named.map(|id| id.as_str().map_or_else(|| id.to_string(), String::from)).filter(|id| !id.is_empty());
        Ok(Self { id: id.or(named), signal: tasks::read_signal(signal.as_bytes())? })
    }

    fn queue(&self, record: &Record, now: Moment) -> Result<Intake> {
        let key = Hash::of_json(&(&self.id, self.id.is_none().then_some(&self.signal))).to_string()[..32].to_owned();
        let since = if self.id.is_some() { i64::MIN } else { now.0 - SAME_SIGNAL_MS };
        record.deliveries().add(&key, &self.signal, Moment(since), now)
    }
}

fn parent(ticket: &str) -> Parent {
    Parent { id: PARENT.into(), name: ticket.into() }
}

/// Runs the signals that wait, one at a time. One that cannot be started stays first in the queue.
pub fn work_off(backend: &Backend<'_>, cancel: &Cancel) -> Result<(), Halt> {
    while let Some((ticket, signal)) = backend.record.deliveries().oldest()? {
        cancel.check()?;
        let report = match backend.record.runs().child(&parent(&ticket))? {
            Some(run) if run.report.status == Status::Interrupted => backend.host.runner()?.resume(run)?.report,
            Some(run) => run.report,
            None => start(backend, &ticket, &signal)?,
        };
        // It is another process's now, or this one is ending.
        if matches!(report.status, Status::Running | Status::Interrupted) {
            break;
        }
        backend.record.deliveries().finish(&ticket, &report.id)?;
        backend.host.ran(&report);
    }
    Ok(())
}

fn start(backend: &Backend<'_>, ticket: &str, signal: &str) -> Result<Report> {
    let (harness, runner) = (Arc::new(backend.host.harness()?), backend.host.runner()?);
    let task = Task::from_signal(harness.secrets().unseal(signal));
    runner.validate(&harness, [&task])?;
    Ok(runner.run(RunRequest { parent: Some(parent(ticket)), ..RunRequest::new(harness, task) })?.report)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn empty() -> Record {
        Record::open_existing(tempfile::tempdir().unwrap().path()).unwrap()
    }

    fn send(record: &Record, id: Option<&str>, signal: &str, second: i64) -> Intake {
        Delivery { id: id.map(String::from), signal: signal.into() }.queue(record, Moment(second * 1000)).unwrap()
    }

    #[test]
    fn an_id_is_known_for_good_and_a_bare_signal_for_a_day() {
        let record = empty();
        let [Intake::Queued(named), Intake::Queued(bare)] = [Some("a"), None].map(|id| send(&record, id, "x", 0))
        else {
            panic!("both are new")
        };
        assert_eq!(send(&record, Some("a"), "x", 9_000_000), Intake::Repeated(named));
        assert_eq!(send(&record, Some("a"), "y", 1), Intake::Clash);
        assert_eq!(send(&record, None, "x", 86_399), Intake::Repeated(bare));
        assert!(matches!(send(&record, None, "x", 86_401), Intake::Queued(_)));
    }

    #[test]
    fn the_rate_and_the_queue_are_bounded_and_free_up_again() {
        let record = empty();
        let is_taken =
            |number: i64, second| matches!(send(&record, None, &number.to_string(), second), Intake::Queued(_));
        assert!((0..Deliveries::PER_MINUTE).all(|number| is_taken(number, 0)));
        assert_eq!(send(&record, None, "more", 59), Intake::TooFast);
        assert!((Deliveries::PER_MINUTE..Deliveries::CAPACITY).all(|number| is_taken(number, number * 10)));
        assert_eq!(send(&record, None, "more", 5000), Intake::Full);
        let (ticket, signal) = record.deliveries().oldest().unwrap().unwrap();
        record.deliveries().finish(&ticket, "run").unwrap();
        assert!(signal == "0" && is_taken(Deliveries::CAPACITY, 5000));
        assert_eq!(
            (record.deliveries().waiting().unwrap(), record.deliveries().oldest().unwrap().unwrap().1.as_str()),
            (100, "1")
        );
    }

    #[test]
    fn a_body_is_text_or_json_however_it_was_saved() {
        let read = |body: &str| Delivery::read(&HeaderMap::new(), body.as_bytes()).map(|it| (it.id, it.signal));
        assert_eq!(read("\u{feff}a\r\nb"), Ok((None, "a\nb".into())));
        assert_eq!(read("\u{feff}{\"signal\": \"a\", \"id\": 7}\r\n"), Ok((Some("7".into()), "a".into())));
        assert_eq!(read(r#"{"id":7}"#), Ok((None, r#"{"id":7}"#.into())));
        assert!([" ", r#"{"signal": 1}"#, r#"{"signal": " "}"#, "a\0"].into_iter().all(|body| read(body).is_err()));
    }
}
