//! Small and read-only file systems, in a mount namespace of the test's own. They bind root as they do any user.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

const INSIDE: &str = "FAULTS_OWN_MOUNTS";

/// Runs the current test again, in a process that may mount, and `test` there.
pub fn with_own_mounts(test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
    again.args(["--exact", std::thread::current().name().unwrap(), "--include-ignored", "--nocapture"]);
    let done = again.output().expect("this test needs `unshare`, from util-linux");
    let said = [done.stdout, done.stderr].map(|said| String::from_utf8_lossy(&said).into_owned()).concat();
    println!("{said}");
    assert!(done.status.success() && said.contains(" 1 passed"), "it failed, or this user may make no namespace");
}

/// Is unmounted when dropped.
pub struct Mount(PathBuf);

impl Mount {
    /// An empty disk over `folder`.
    pub fn small(folder: &Path) -> Self {
        fs::create_dir_all(folder).unwrap();
        Self::new(&["-t", "tmpfs", "-o", "size=16m,nr_inodes=8000"], Path::new("small"), folder)
    }

    /// It takes no more memory than is written to it.
    pub fn large(folder: &Path) -> Self {
        fs::create_dir_all(folder).unwrap();
        Self::new(&["-t", "tmpfs", "-o", "size=2g"], Path::new("large"), folder)
    }

    pub fn read_only(path: &Path) -> Self {
        Self::new(&["--bind", "-o", "ro"], path, path)
    }

    fn new(options: &[&str], source: &Path, path: &Path) -> Self {
        assert!(Command::new("mount").args(options).args([source, path]).status().unwrap().success());
        Self(path.to_owned())
    }

    /// Takes all the room there is, in a file without a name, until that is dropped.
    pub fn fill(&self) -> File {
        let mut ballast = tempfile::tempfile_in(&self.0).unwrap();
        let refusal = std::io::copy(&mut std::io::repeat(0), &mut ballast).unwrap_err();
        assert_eq!(refusal.kind(), std::io::ErrorKind::StorageFull);
        ballast
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _goes_with_the_namespace = Command::new("umount").arg(&self.0).status();
    }
}
