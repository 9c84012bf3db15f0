//! The webhook's queue of signals.

use pipe_host::Result;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{Record, Topic, json_text};
use crate::time::Moment;

const DELIVERED: Topic<Delivered> = Topic::new("delivery");
/// The id of a delivery's run, by its ticket.
const DONE: Topic<String> = Topic::new("delivery-done");

/// Deliveries are run in order, so all that wait are among the latest `CAPACITY`.
const WAITING: &str = "FROM (SELECT seq, key || '-' || at_ms AS ticket FROM entries WHERE topic = ?1
                             ORDER BY seq DESC LIMIT ?3) AS latest
                       WHERE NOT EXISTS (SELECT 1 FROM entries WHERE topic = ?2 AND key = ticket)";

#[derive(Serialize, Deserialize)]
struct Delivered {
    signal: String,
}

/// What became of a delivery. One that is accepted has a ticket.
#[derive(Debug, PartialEq)]
pub enum Intake {
    Queued(String),
    Repeated(String),
    /// Its id has been used for another signal.
    Clash,
    TooFast,
    Full,
}

#[derive(Clone, Copy)]
pub struct Deliveries<'a>(pub(super) &'a Record);

impl Deliveries<'_> {
    pub const PER_MINUTE: i64 = 30;
    pub const CAPACITY: i64 = 100;

    /// Queues a signal, unless `key` has been delivered after `since`. One transaction decides and stores, so two
    /// copies that arrive together are still one.
    pub fn add(self, key: &str, signal: &str, since: Moment, now: Moment) -> Result<Intake> {
        let delivered = Delivered { signal: signal.to_owned() };
        // Always forced to the disk, as the sender will not send it again.
        self.0.write_work(f64::INFINITY, |db| {
            let sql = "SELECT at_ms, body = ? FROM entries WHERE topic = ? AND key = ? AND at_ms > ?";
            let values = params![json_text(&delivered)?, DELIVERED.0, key, since.0];
            let earlier: Option<(i64, bool)> = db.query_row(sql, values, |row| row.try_into()).optional()?;
            let sql = "SELECT count(*) FROM (SELECT at_ms FROM entries WHERE topic = ?1 ORDER BY seq DESC LIMIT ?2)
                       WHERE at_ms BETWEEN ?3 - 60000 AND ?3 + 60000";
            let recent: i64 = db.query_row(sql, (DELIVERED.0, Self::PER_MINUTE, now.0), |row| row.get(0))?;
            Ok(match earlier {
                Some((at, true)) => Intake::Repeated(format!("{key}-{at}")),
                Some(_) => Intake::Clash,
                None if recent >= Self::PER_MINUTE => Intake::TooFast,
                None if count_waiting(db)? >= Self::CAPACITY => Intake::Full,
                None => {
                    DELIVERED.insert(db, key, now, &delivered).map(|()| Intake::Queued(format!("{key}-{}", now.0)))?
                }
            })
        })
    }

    /// How many signals wait, the one that runs included.
    pub fn waiting(self) -> Result<usize> {
        self.0.read(count_waiting).map(|count| count.unsigned_abs() as usize)
    }

    /// The ticket and the signal of the delivery that has waited longest.
    pub fn oldest(self) -> Result<Option<(String, String)>> {
        let signal = "SELECT body ->> 'signal' FROM entries WHERE seq = latest.seq";
        let sql = format!("SELECT ticket, ({signal}) {WAITING} ORDER BY seq LIMIT 1");
        Ok(self.0.rows(&sql, (DELIVERED.0, DONE.0, Self::CAPACITY), |row| row.try_into())?.pop())
    }

    pub fn finish(self, ticket: &str, run: &str) -> Result<()> {
        self.0.entries(DONE).add(ticket, &run.to_owned())
    }
}

fn count_waiting(db: &Connection) -> rusqlite::Result<i64> {
    db.query_row(&format!("SELECT count(*) {WAITING}"), (DELIVERED.0, DONE.0, Deliveries::CAPACITY), |row| row.get(0))
}
