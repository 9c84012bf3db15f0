//! Reading the history.

use std::path::Path;

use pipe_host::git::Git;
use pipe_host::{Error, Refusable, Result, text};

#[derive(Debug, Clone)]
pub struct Commit {
    pub(super) id: String,
    /// How many commits are newer.
    pub(super) age: usize,
    pub(super) parents: Vec<String>,
    pub(super) message: String,
    /// What it changes, from the folder that is mined.
    pub(super) paths: Vec<String>,
}

impl Commit {
    pub fn short(&self) -> String {
        self.id.chars().take(10).collect()
    }

    /// Safe to print.
    pub fn subject(&self) -> String {
        text::headline(self.message.lines().next().unwrap_or_default(), 72)
    }
}

/// The newest `most` commits that touch `from`.
pub fn read(from: &Path, most: usize) -> Result<Vec<Commit>> {
    let git = Git::at(from);
    if !git.is_installed() {
        return Err(Error::machine("mining needs git, which is not on PATH"));
    }
    if let Some(said) = git.output(&["rev-parse", "--verify", "HEAD"]).refusal()? {
        let (from, cause) = (from.display(), said.lines().nth(1).unwrap_or_default());
        return Err(Error::input(format!("{from} is in no git repository with commits to mine ({cause})")));
    }
    let count = format!("--max-count={}", most.min(i32::MAX as usize));
    // The user's configuration must not change what is printed.
    let plain = "--no-show-signature --no-notes --no-follow --no-color --no-renames --encoding=UTF-8";
    let wanted = ["-z", "--name-only", "--relative", "--format=%x00%H %P%x00%B", &count, "HEAD", "--", "."];
    let args: Vec<&str> = ["log"].into_iter().chain(plain.split(' ')).chain(wanted).collect();
    Ok(parse(&String::from_utf8_lossy(&git.output(&args)?)))
}

pub fn is_shallow(from: &Path) -> Result<bool> {
    Ok(Git::at(from)
        .output(&["rev-parse", "--is-shallow-repository"])
        .unless_refused()?
        .is_some_and(|said| said.starts_with(b"true")))
}

/// Between zero bytes, each commit has nothing, its ids, its message and its paths.
pub fn parse(log: &str) -> Vec<Commit> {
    let (mut fields, mut commits) = (log.split('\0').skip(1), Vec::new());
    while let (Some(ids), Some(message)) = (fields.next(), fields.next()) {
        let mut ids = ids.split_whitespace().map(String::from);
        let paths = fields.by_ref().take_while(|path| !path.is_empty());
        commits.push(Commit {
            id: ids.next().unwrap_or_default(),
            age: commits.len(),
            parents: ids.collect(),
            message: text::decode(message.as_bytes()),
            paths: paths.map(|path| path.trim_start_matches('\n').to_owned()).collect(),
        });
    }
    commits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commits_without_a_message_or_paths_do_not_shift_the_rest() {
        let commits = parse("\0c b a\0Merge\n\0\0b a\0\0\nx y\0z\0\0a \0Start\r\n\0\nx y\0");
        let seen: Vec<_> =
            commits.iter().map(|it| (&*it.id, it.parents.len(), &*it.message, it.paths.join("|"))).collect();
        assert_eq!(
            seen,
            [("c", 2, "Merge\n", String::new()), ("b", 1, "", "x y|z".into()), ("a", 0, "Start\n", "x y".into())]
        );
    }
}
