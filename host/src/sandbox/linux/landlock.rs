//! The rules on files as Landlock takes them. In namespaces they stand behind the mounts.

use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use super::super::Confinement;
use super::super::rules::{Access, Rules};

/// File rights up to truncation. The next governs `ioctl` on devices, which terminals need.
const RIGHTS: ABI = ABI::V3;
/// The rest of `/dev` is closed, as it holds the disks.
const DEVICES: [&str; 9] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/shm",
    "/dev/ptmx",
    "/dev/pts",
];

type Built<T> = Result<T, landlock::RulesetError>;

pub fn build(confinement: &Confinement) -> Built<RulesetCreated> {
    let (read, socket) = (AccessFs::from_read(RIGHTS), AccessFs::ResolveUnix);
    let (all, rules) = (AccessFs::from_all(RIGHTS) | socket, &confinement.rules);
    let mut ruleset =
        Ruleset::default().handle_access(all)?.scope(Scope::Signal | Scope::AbstractUnixSocket)?.create()?;
    // Many runtimes open every ancestor of their working folder, and a right on a folder covers all below it.
    allow(&mut ruleset, Path::new("/"), AccessFs::ReadDir.into())?;
    let is_private = |path: &Path| confinement.private.iter().any(|private| path.starts_with(private));
    let top = Path::new("/").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    for path in top.filter(|path| path != "/dev" && !rules.at(path).is_closed() && !is_private(path)) {
        allow_around(&mut ruleset, &path, rules, read)?;
    }
    for (path, access) in rules.iter().filter(|(path, _)| !is_private(path)) {
        match access {
            Access::Hidden | Access::Closed => {}
            Access::Shared => allow_around(&mut ruleset, path, rules, read)?,
            Access::Read => allow_around(&mut ruleset, path, rules, read | socket)?,
            Access::Write => allow_around(&mut ruleset, path, rules, all)?,
        }
    }
    for path in confinement.private.iter() {
        allow(&mut ruleset, path, all)?;
    }
    for path in DEVICES.iter().map(Path::new).filter(|path| !is_private(path)) {
        allow_around(&mut ruleset, path, rules, all)?;
    }
    Ok(ruleset)
}

/// Landlock can only allow, so a folder with a closed path below it is allowed entry by entry.
fn allow_around(ruleset: &mut RulesetCreated, path: &Path, rules: &Rules, rights: BitFlags<AccessFs>) -> Built<()> {
    if !rules.closes_inside(path) {
        return allow(ruleset, path, rights);
    }
    let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries
        .filter(|entry| !rules.at(entry).is_closed())
        .try_for_each(|entry| allow_around(ruleset, &entry, rules, rights))
}

fn allow(ruleset: &mut RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> Built<()> {
    let Ok(file) = rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) else {
        return Ok(());
    };
    let rights = match rustix::fs::fstat(&file).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
        Ok(FileType::Directory) => rights,
        // What a link leads to has a rule of its own, or is closed.
        Ok(FileType::Symlink) | Err(_) => return Ok(()),
        Ok(_) => rights & AccessFs::from_file(ABI::V9),
    };
    ruleset.add_rule(PathBeneath::new(file, rights)).map(drop)
}
