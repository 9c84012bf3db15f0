//! What the coordinator's record keeps of assignments, so that a resumed job finds them and counts each once.

use std::collections::HashSet;

use pipe_host::Result;
use serde::{Deserialize, Serialize};

use crate::agent::Usage;
use crate::record::{Record, Topic};

/// The topic of each [`Shipment`], under the first run of its assignment.
const SHIPMENTS: Topic<Shipment> = Topic::new("trip");
/// The topic of each [`Abandoned`], under its job.
const ABANDONED: Topic<Abandoned> = Topic::new("abandoned");

/// One sending of an assignment. It is noted when it begins, and again when its receipt has been taken in.
#[derive(Serialize, Deserialize)]
struct Shipment {
    id: String,
    over: bool,
}

/// What a shipment spent on a pair that had to start over. No run shows it.
#[derive(Serialize, Deserialize)]
struct Abandoned {
    #[serde(rename = "trip")]
    shipment: String,
    usage: Usage,
}

pub struct Shipments<'a>(pub &'a Record);

impl Shipments<'_> {
    /// The id of the shipment that a worker may be making for this run.
    pub fn under_way(&self, run: &str) -> Result<Option<String>> {
        Ok(self.0.entries(SHIPMENTS).get(run)?.filter(|shipment| !shipment.over).map(|shipment| shipment.id))
    }

    /// The id of the shipment that is under way, or else of a new one.
    pub(super) fn begin(&self, run: &str) -> Result<String> {
        if let Some(id) = self.under_way(run)? {
            return Ok(id);
        }
        let earlier = self.0.entries(SHIPMENTS).values(run)?.iter().filter(|shipment| shipment.over).count();
        let id = format!("pipe-{run}-{}", earlier + 1);
        self.0.entries(SHIPMENTS).add(run, &Shipment { id: id.clone(), over: false }).map(|()| id)
    }

    pub(super) fn end(&self, run: &str, id: String) -> Result<()> {
        self.0.entries(SHIPMENTS).add(run, &Shipment { id, over: true })
    }

    pub(super) fn note_abandoned(&self, job: &str, shipment: &str, usage: Usage) -> Result<()> {
        self.0.entries(ABANDONED).add(job, &Abandoned { shipment: shipment.to_owned(), usage })
    }

    /// What a job has spent on pairs that were cut off on a worker and started over, oldest first.
    pub fn abandoned(&self, job: &str) -> Result<Vec<Usage>> {
        let mut shipments = HashSet::new();
        // A coordinator that is killed while it takes in a receipt takes it in again.
        let once =
            self.0.entries(ABANDONED).values(job)?.into_iter().filter(|noted| shipments.insert(noted.shipment.clone()));
        Ok(once.map(|noted| noted.usage).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shipment_keeps_its_id_until_it_is_over_and_its_spending_counts_once() {
        let folder = tempfile::tempdir().unwrap();
        let record = Record::open(folder.path()).unwrap();
        let first = Shipments(&record).begin("run").unwrap();
        assert_eq!(Shipments(&record).begin("run").unwrap(), first);
        Shipments(&record).end("run", first.clone()).unwrap();
        assert_eq!(Shipments(&record).under_way("run").unwrap(), None);
        let second = Shipments(&record).begin("run").unwrap();
        assert_ne!(second, first);

        let cost = |cost| Usage { cost_usd: Some(cost), ..Usage::default() };
        for (shipment, spent) in [(&first, 1.0), (&first, 1.0), (&second, 2.0)] {
            Shipments(&record).note_abandoned("job", shipment, cost(spent)).unwrap();
        }
        assert_eq!(Shipments(&record).abandoned("job").unwrap(), [cost(1.0), cost(2.0)]);
    }
}
