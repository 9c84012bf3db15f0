//! What the coordinator's record keeps of assignments, so that a resumed job finds them and counts each once.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::agent::Usage;
use crate::record::Record;
use crate::time::Moment;
use pipe_host::Result;

/// The topic of each [`Trip`], under the first run of its assignment.
const TRIPS: &str = "trip";
/// The topic of each [`Abandoned`], under its job.
const ABANDONED: &str = "abandoned";

/// One sending of an assignment. It is noted when it begins, and again when its receipt has been taken in.
#[derive(Serialize, Deserialize)]
struct Trip {
    id: String,
    over: bool,
}

/// What a trip spent on a pair that had to start over. No run shows it.
#[derive(Serialize, Deserialize)]
struct Abandoned {
    trip: String,
    usage: Usage,
}

impl Record {
    /// The id of the trip that a worker may be making for this run.
    pub fn pending_delivery(&self, run: &str) -> Result<Option<String>> {
        let latest = self.entries_for::<Trip>(TRIPS, run, 1)?.pop().map(|entry| entry.body);
        Ok(latest.filter(|trip| !trip.over).map(|trip| trip.id))
    }

    /// The id of the trip that is under way, or else of a new one.
    pub(super) fn begin_trip(&self, run: &str) -> Result<String> {
        if let Some(id) = self.pending_delivery(run)? {
            return Ok(id);
        }
        let earlier = self.entries_for::<Trip>(TRIPS, run, u32::MAX)?.iter().filter(|trip| trip.body.over).count();
        let id = format!("pipe-{run}-{}", earlier + 1);
        self.add_entry(TRIPS, run, Moment::now(), &Trip { id: id.clone(), over: false }).map(|()| id)
    }

    pub(super) fn end_trip(&self, run: &str, id: String) -> Result<()> {
        self.add_entry(TRIPS, run, Moment::now(), &Trip { id, over: true })
    }

    pub(super) fn note_abandoned(&self, job: &str, trip: &str, usage: Usage) -> Result<()> {
        self.add_entry(ABANDONED, job, Moment::now(), &Abandoned { trip: trip.to_owned(), usage })
    }

    /// What a job has spent on pairs that were cut off on a worker and started over, oldest first.
    pub fn abandoned(&self, job: &str) -> Result<Vec<Usage>> {
        let (noted, mut trips) = (self.entries_for::<Abandoned>(ABANDONED, job, u32::MAX)?, HashSet::new());
        // A coordinator that is killed while it takes in a receipt takes it in again.
        let once = noted.into_iter().rev().map(|entry| entry.body).filter(|noted| trips.insert(noted.trip.clone()));
        Ok(once.map(|noted| noted.usage).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trip_keeps_its_id_until_it_is_over_and_its_spending_counts_once() {
        let folder = tempfile::tempdir().unwrap();
        let record = Record::open(folder.path()).unwrap();
        let first = record.begin_trip("run").unwrap();
        assert_eq!(record.begin_trip("run").unwrap(), first);
        record.end_trip("run", first.clone()).unwrap();
        assert_eq!(record.pending_delivery("run").unwrap(), None);
        let second = record.begin_trip("run").unwrap();
        assert_ne!(second, first);

        let cost = |cost| Usage { cost_usd: Some(cost), ..Usage::default() };
        for (trip, spent) in [(&first, 1.0), (&first, 1.0), (&second, 2.0)] {
            record.note_abandoned("job", trip, cost(spent)).unwrap();
        }
        assert_eq!(record.abandoned("job").unwrap(), [cost(1.0), cost(2.0)]);
    }
}
