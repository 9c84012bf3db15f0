//! A [`Policy`] as Landlock rules.

use std::collections::VecDeque;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use landlock::{ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr};
use landlock::{RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope};
use rustix::fs::{FileType, Mode, OFlags};

use super::Policy;

/// File rights up to truncation. Later ones govern devices and sockets, which ordinary tests need.
const RIGHTS: ABI = ABI::V3;
const DEVICES: [&str; 7] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/shm", "/dev/ptmx", "/dev/pts"];
/// Rules name the files that exist when they are made, so they are reused only briefly.
const FRESH: Duration = Duration::from_secs(1);
const REMEMBERED: usize = 4;

/// Why commands cannot be contained here, if they cannot.
pub fn unavailable() -> Option<&'static str> {
    // Before its second version Landlock forbids moving a file between folders, which every build tool does.
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        ruleset.handle_access(AccessFs::from_all(ABI::V2)).and_then(Ruleset::create).is_ok()
    });
    (!*WORKS).then_some("the sandbox needs Linux 5.19 or later with Landlock enabled")
}

/// Starts commands under policies, and remembers the latest rules, which take many system calls to make.
#[derive(Default)]
pub struct Confiner {
    recent: VecDeque<Rules>,
}

struct Rules {
    policy: Policy,
    /// A folder that was made anew under the same name needs a new rule.
    inodes: Vec<Option<u64>>,
    made: Instant,
    ruleset: RulesetCreated,
}

impl Confiner {
    pub fn spawn(&mut self, policy: &Policy, command: &mut Command) -> io::Result<Child> {
        let ruleset = self.ruleset(policy)?;
        // Landlock binds the calling thread for good, so one thread is spent on each command.
        let confined = || match ruleset.restrict_self().map_err(io::Error::other)?.ruleset {
            RulesetStatus::NotEnforced => Err(io::Error::other("the kernel did not enforce the sandbox")),
            _ => command.spawn(),
        };
        std::thread::scope(|scope| scope.spawn(confined).join()).map_err(|_| io::Error::other("the sandbox failed"))?
    }

    fn ruleset(&mut self, policy: &Policy) -> io::Result<RulesetCreated> {
        let named = policy.writable.iter().chain(&policy.readable).chain(&policy.closed);
        let inodes: Vec<_> = named.map(|path| path.metadata().ok().map(|file| file.ino())).collect();
        self.recent.retain(|rules| rules.made.elapsed() < FRESH);
        if let Some(rules) = self.recent.iter().find(|rules| rules.policy == *policy && rules.inodes == inodes) {
            return rules.ruleset.try_clone();
        }
        let ruleset = build(policy).map_err(io::Error::other)?;
        self.recent.push_front(Rules {
            policy: policy.clone(),
            inodes,
            made: Instant::now(),
            ruleset: ruleset.try_clone()?,
        });
        self.recent.truncate(REMEMBERED);
        Ok(ruleset)
    }
}

type Built<T> = Result<T, landlock::RulesetError>;

fn build(policy: &Policy) -> Built<RulesetCreated> {
    let (read, all) = (AccessFs::from_read(RIGHTS), AccessFs::from_all(RIGHTS));
    let closed: Vec<PathBuf> = resolved(&policy.closed).collect();
    let mut ruleset = Ruleset::default().handle_access(all)?.scope(Scope::Signal)?.create()?;
    // Many runtimes open every ancestor of their working folder, and a right on a folder covers all below it.
    allow(&mut ruleset, Path::new("/"), AccessFs::ReadDir.into())?;
    allow_around(&mut ruleset, Path::new("/"), &closed, read)?;
    for path in resolved(&policy.readable) {
        allow_around(&mut ruleset, &path, &closed, read)?;
    }
    for path in resolved(&policy.writable).chain(resolved(&DEVICES)) {
        allow_around(&mut ruleset, &path, &closed, all)?;
    }
    Ok(ruleset)
}

fn resolved(paths: &[impl AsRef<Path>]) -> impl Iterator<Item = PathBuf> {
    paths.iter().filter_map(|path| path.as_ref().canonicalize().ok())
}

/// Landlock can only allow, so a folder with a closed path below it is allowed entry by entry.
fn allow_around(
    ruleset: &mut RulesetCreated,
    path: &Path,
    closed: &[PathBuf],
    rights: BitFlags<AccessFs>,
) -> Built<()> {
    if !closed.iter().any(|closed| closed != path && closed.starts_with(path)) {
        return allow(ruleset, path, rights);
    }
    let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|entry| !closed.contains(entry)).try_for_each(|entry| allow_around(ruleset, &entry, closed, rights))
}

fn allow(ruleset: &mut RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> Built<()> {
    let Ok(file) = rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) else {
        return Ok(());
    };
    let rights = match rustix::fs::fstat(&file).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
        Ok(FileType::Directory) => rights,
        // What a link leads to has a rule of its own, or is closed.
        Ok(FileType::Symlink) | Err(_) => return Ok(()),
        Ok(_) => rights & AccessFs::from_file(RIGHTS),
    };
    ruleset.add_rule(PathBeneath::new(file, rights)).map(drop)
}
