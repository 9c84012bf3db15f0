use super::*;
use crate::blobs::Blobs;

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
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| Record::open(project.path()).unwrap().start_job("batch", &()).unwrap());
        }
    });
    assert_eq!(Record::open(project.path()).unwrap().jobs("batch", 99).unwrap().len(), 8);
}

#[test]
fn a_job_is_running_while_its_owner_lives_and_only_one_taker_gets_it_after() {
    let project = tempfile::tempdir().unwrap();
    let [first, second, third] = [(); 3].map(|()| Record::open(project.path()).unwrap());
    let id = first.start_job("batch", &()).unwrap().id;
    assert!(second.claim_job(&second.job("batch", &id).unwrap()).is_err());
    drop(first);
    let left = second.job("batch", &id[..6]).unwrap();
    assert_eq!(left.state, JobState::Interrupted);
    assert!(second.claim_job(&left).is_ok() && third.claim_job(&left).is_err());
}

#[test]
fn reading_where_nothing_has_run_writes_nothing() {
    let project = tempfile::tempdir().unwrap();
    assert!(Record::open_existing(project.path()).unwrap().runs(Kind::Real, 9).unwrap().is_empty());
    assert!(!project.path().join(FOLDER).exists());
}
