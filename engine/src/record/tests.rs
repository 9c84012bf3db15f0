use std::fs;

use pipe_host::files::Blobs;
use rusqlite::StatementStatus;
use serde_json::{from_value, json};

use super::*;
use crate::time::{Moment, Spent};

#[test]
fn contents_come_back_whatever_their_size() {
    let project = tempfile::tempdir().unwrap();
    let record = Record::open(project.path()).unwrap();
    for length in [0, 5, 256 << 10, (256 << 10) + 1, 3 << 20] {
        let bytes: Vec<u8> = (0..length).map(|index| index as u8).collect();
        let file = project.path().join("file");
        fs::write(&file, &bytes).unwrap();
        let hash = record.put_files(&[&file]).unwrap()[0];
        assert_eq!(record.get(hash).unwrap(), bytes);
        assert_eq!(record.put(&bytes).unwrap(), hash);
    }
}

#[test]
fn a_long_step_is_forced_to_the_disk_though_another_write_just_was() {
    let project = tempfile::tempdir().unwrap();
    let record = Record::open(project.path()).unwrap();
    // In the future, so that no pause of this test makes a flush due.
    let synced = Instant::now() + Duration::from_secs(3600);
    for (key, work_s, is_forced) in [("short", 0.01, false), ("long", 0.1, true)] {
        lock(&record.db).synced = synced;
        let step = Step { spent: Spent { work_s, wait_s: 0.0 }, ..Step::new(StepKind::Call, key, &()).unwrap() };
        record.steps().add("run", &step).unwrap();
        assert_eq!(lock(&record.db).synced != synced, is_forced, "{key}");
    }
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let project = tempfile::tempdir().unwrap();
    Record::open(project.path()).unwrap().read(|db| db.execute_batch("PRAGMA user_version = 99")).unwrap();
    let files = || {
        let entries = fs::read_dir(project.path().join(FOLDER)).unwrap().map(|entry| entry.unwrap().path());
        entries.map(|path| (fs::read(&path).ok(), path)).collect::<std::collections::BTreeSet<_>>()
    };
    let before = files();
    assert!(matches!(Record::open(project.path()), Err(Error::Input(said)) if said.contains("newer version")));
    assert_eq!(files(), before);
}

#[test]
fn many_openers_of_a_new_record_all_get_to_write() {
    let project = tempfile::tempdir().unwrap();
    std::thread::scope(|context| {
        for _ in 0..8 {
            context.spawn(|| Record::open(project.path()).unwrap().jobs().start("batch", &()).unwrap());
        }
    });
    assert_eq!(Record::open(project.path()).unwrap().jobs().latest("batch", 99).unwrap().len(), 8);
}

#[test]
fn a_job_is_running_while_its_owner_lives_and_only_one_taker_gets_it_after() {
    let project = tempfile::tempdir().unwrap();
    let [first, second, third] = [(); 3].map(|()| Record::open(project.path()).unwrap());
    let id = first.jobs().start("batch", &()).unwrap().id;
    assert!(second.jobs().claim(&second.jobs().get("batch", &id).unwrap()).is_err());
    drop(first);
    let left = second.jobs().get("batch", &id[..6]).unwrap();
    assert_eq!(left.state, JobState::Interrupted);
    assert!(second.jobs().claim(&left).is_ok() && third.jobs().claim(&left).is_err());
}

#[test]
fn reading_where_nothing_has_run_writes_nothing() {
    let project = tempfile::tempdir().unwrap();
    assert!(Record::open_existing(project.path()).unwrap().runs().latest(Kind::Real, 9).unwrap().is_empty());
    assert!(!project.path().join(FOLDER).exists());
}

fn start_run(record: &Record, title: &str) -> StoredRun {
    let nothing = pipe_host::files::Hash::of(b"");
    let inputs = json!({
        "harness": nothing, "task": nothing, "source": nothing, "overlay": {}, "closed": [], "seed": 1,
        "memory": "live", "attended": true, "apply": false,
    });
    let report = json!({
        "id": new_id(), "status": "running", "attempts": 0, "blocks": [], "changed": [], "discarded": [],
        "title": title, "started": "", "sandboxed": true,
    });
    let run = StoredRun::new(Kind::Real, Moment::now(), from_value(inputs).unwrap(), from_value(report).unwrap());
    record.runs().start(&run).map(|()| run).unwrap()
}

fn hits(record: &Record, query: &str) -> usize {
    record.rows("SELECT rowid FROM run_words WHERE run_words MATCH ?", [query], |_| Ok(())).unwrap().len()
}

#[test]
fn a_search_finds_each_run_as_it_now_is() {
    let project = tempfile::tempdir().unwrap();
    let record = Record::open(project.path()).unwrap();
    let mut run = start_run(&record, "parser");
    fts::update_index(&record, 0).unwrap();
    assert_eq!(hits(&record, "parser AND status: running"), 1);
    (run.report.status, run.report.output) = (Status::Verified, Some("mended".into()));
    record.runs().end(&run).and_then(|()| fts::update_index(&record, 0)).unwrap();
    assert_eq!([hits(&record, "status: running"), hits(&record, "parser AND mended AND status: verified")], [0, 1]);
    record.execute("DELETE FROM runs", []).and_then(|_| fts::update_index(&record, 0)).unwrap();
    assert_eq!(hits(&record, "parser"), 0);
}

#[test]
fn runs_are_indexed_many_at_a_time_though_nobody_searches() {
    let project = tempfile::tempdir().unwrap();
    let (record, many) = (Record::open(project.path()).unwrap(), fts::BACKLOG as usize + 1);
    (0..many).for_each(|_| drop(start_run(&record, "parser")));
    assert_eq!(hits(&record, "parser"), 0);
    start_run(&record, "parser");
    assert_eq!(hits(&record, "parser"), many);
}

#[test]
fn what_is_unfinished_is_found_without_reading_what_has_finished() {
    let project = tempfile::tempdir().unwrap();
    let record = Record::open(project.path()).unwrap();
    for _ in 0..20 {
        let mut run = start_run(&record, "");
        run.report.status = Status::Verified;
        record.runs().end(&run).unwrap();
        record.jobs().end(&record.jobs().start("batch", &()).unwrap().id, JobState::Finished, &()).unwrap();
    }
    for sql in [
        format!("SELECT * FROM jobs WHERE {}", jobs::UNFINISHED),
        format!("SELECT * FROM runs WHERE {}", runs::UNFINISHED),
    ] {
        let work = record.read(|db| {
            let mut query = db.prepare(&sql)?;
            assert!(!query.exists([])?);
            Ok(query.get_status(StatementStatus::VmStep))
        });
        assert!(work.unwrap() < 20, "{sql}");
    }
}
