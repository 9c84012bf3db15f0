//! Pushing a branch, and opening its pull request through `gh`.

use std::time::Duration;

use serde_json::Value;

use super::Repository;
use super::branch::reference;
use crate::process::Command;
use crate::{Error, Refusable, Result, text};

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The remote that the user pushes to, as `gh` reaches it.
pub struct Forge<'a> {
    repository: &'a Repository,
    remote: String,
    /// Where there are several remotes, this one may be a fork, whose branches go by its owner's name.
    owner: Option<String>,
}

impl<'a> Forge<'a> {
    pub fn of(repository: &'a Repository) -> Result<Self> {
        let git = &repository.git;
        let remotes = git.line(&["remote"])?.unwrap_or_default();
        let remotes = Vec::from_iter(remotes.lines());
        let preferred = git.line(&["config", "remote.pushDefault"])?.unwrap_or_else(|| "origin".into());
        let remote = match remotes[..] {
            [] => return Err(Error::input("a pull request needs a remote: add one with `git remote add origin URL`")),
            [only] => only.to_owned(),
            _ if remotes.contains(&&*preferred) => preferred,
            _ => return Err(Error::input("name the remote to push to, with `git config remote.pushDefault NAME`")),
        };
        if git.0.which("gh").is_none() {
            return Err(Error::input("a pull request needs GitHub's `gh`, which is not on PATH"));
        }
        let url = git.line(&["config", &format!("remote.{remote}.url")])?.filter(|_| remotes.len() > 1);
        let owner = url.and_then(|url| url.rsplit(['/', ':']).nth(1).map(String::from));
        Ok(Self { repository, remote, owner })
    }

    fn gh(&self, args: &[&str], input: &str) -> Result<String> {
        let done = self.repository.git.0.run(Command::new("gh").args(args).stdin(input), TIME_LIMIT);
        let done = done.map_err(|halt| Error::machine(halt.to_string()))?;
        if done.exit.succeeded() {
            return Ok(done.stdout);
        }
        Err(Error::machine(format!("gh {} {}: {}", args[..2].join(" "), done.exit, text::headline(&done.stderr, 400))))
    }

    /// The address of the branch's pull request, open or not. It fails where `gh` is logged out.
    pub fn pull_request_of(&self, branch: &str) -> Result<Option<String>> {
        let listed = self.gh(&["pr", "list", &format!("--head={branch}"), "--state=all", "--json=url"], "")?;
        Ok(serde_json::from_str::<Value>(&listed).unwrap_or_default()[0]["url"].as_str().map(String::from))
    }

    /// How many commits up to `base` the remote is not known to have.
    pub fn unpushed(&self, base: &str) -> Result<usize> {
        let counted =
            self.repository.git.line(&["rev-list", "--count", base, "--not", &format!("--remotes={}", self.remote)])?;
        Ok(counted.and_then(|count| count.parse().ok()).unwrap_or(0))
    }

    /// Gives the address of the pull request. Asked again, it opens no second one.
    pub fn open(&self, branch: &str, base: &str, title: &str, body: &str) -> Result<String> {
        if let Some(address) = self.pull_request_of(branch)? {
            return Ok(address);
        }
        let push = ["push", "--no-follow-tags", "--", &self.remote, &format!("{0}:{0}", reference(branch))];
        self.repository.git.output(&push).on_refusal(|said| Err(Error::machine(said)))?;
        let head = self.owner.as_ref().map_or_else(|| branch.to_owned(), |owner| format!("{owner}:{branch}"));
        let mut flags = vec![format!("--head={head}"), format!("--title={title}"), "--body-file=-".into()];
        flags.extend(self.target(base)?.map(|target| format!("--base={target}")));
        let args = Vec::from_iter(["pr", "create"].into_iter().chain(flags.iter().map(String::as_str)));
        Ok(self.gh(&args, body)?.lines().last().unwrap_or_default().to_owned())
    }

    /// The branch that the user's own tracks, where the work started on that. Else `gh` takes the default branch.
    fn target(&self, base: &str) -> Result<Option<String>> {
        let git = &self.repository.git;
        let tracked = git.line(&["rev-parse", "--abbrev-ref", "@{upstream}"])?.filter(|_| self.owner.is_none());
        let is_on_it = git.line(&["merge-base", "--is-ancestor", base, "HEAD"])?.is_some();
        Ok(tracked
            .filter(|_| is_on_it)
            .and_then(|name| Some(name.strip_prefix(&format!("{}/", self.remote))?.to_owned())))
    }
}
