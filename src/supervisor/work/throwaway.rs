//! Runs a check or an agent on a copy of the work, so that nothing that it writes lasts.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;

use super::Worker;
use crate::agent::Call;
use crate::sandbox;
use crate::sandbox::policy::{ResolvedPolicy, Throwaway};
use crate::supervisor::Job;
use crate::workspace::proof::Copy;

impl Worker<'_> {
    /// The worktree's top, or else the workdir.
    pub(super) fn top(&self) -> &Path {
        self.job.worktree.as_ref().map_or(&self.job.call.policy.workdir, |worktree| &worktree.path)
    }

    pub(super) fn secrets(&self) -> Result<impl Fn(&Path) -> bool + use<>> {
        let policy = ResolvedPolicy::new(&self.job.call.policy)?;
        Ok(move |path: &Path| policy.secret.match_real(path, false))
    }

    pub(super) fn in_copy<T>(
        &mut self,
        call: &Call,
        env: &[(&str, &str)],
        work: impl FnOnce(&mut Worker, &Copy) -> Result<T>,
    ) -> Result<T> {
        let (original, signals) = (self.top().to_owned(), self.signals);
        let is_mounted = sandbox::CAN_REPLACE && call.agent.is_guarded();
        // Where a check sees the copy's own path, that must have no hidden folder: some tests fail on one.
        let temporary = (!is_mounted)
            .then(|| {
                tempfile::Builder::new().prefix("ralph-copy-").permissions(Permissions::from_mode(0o700)).tempdir()
            })
            .transpose()?;
        let folder =
            temporary.as_ref().map_or(self.job.call.scratch.with_file_name("copy"), |it| it.path().join("copy"));
        let copy = Copy::make(&original, &folder, &self.job.scope.checkpoints.left_out, &|| signals.told_to_end())?;
        let mut job = Job { call: Call { policy: self.job.call.policy.clone(), ..call.clone() }, ..self.job.clone() };
        job.env.extend(env.iter().map(|&(name, value)| (name.into(), value.into())));
        let policy = &mut job.call.policy;
        // The user has let the agent use these tools, and what they do lasts.
        policy.allow.retain(|allowed| !allowed.starts_with("mcp__"));
        if is_mounted {
            policy.throwaway = Some(Throwaway { copy: copy.top.clone(), original });
        } else {
            policy.workdir = copy.top.join(policy.workdir.strip_prefix(&original)?).components().collect();
            policy.worktree = Some(copy.top.clone());
            policy.note_folders.clear();
            for (_, value) in &mut job.env {
                *value = redirected(value, &original, &copy.top);
            }
            job.env.push(("GIT_CEILING_DIRECTORIES".into(), folder.display().to_string()));
            // Cargo would take what it has built there from the originals for the user's own.
            if std::env::var_os("CARGO_TARGET_DIR").is_some() {
                job.env.push(("CARGO_TARGET_DIR".into(), folder.join("target").display().to_string()));
            }
        }
        work(&mut Worker { job: &job, signals, log: self.log, recorder: self.recorder }, &copy)
    }

    /// A command that names the workdir has to name the copy, unless that is mounted in its place.
    pub(super) fn redirect(&self, command: &str, copy: &Copy) -> String {
        match self.job.call.policy.throwaway {
            Some(_) => command.into(),
            None => redirected(command, &copy.original, &copy.top),
        }
    }
}

fn redirected(text: &str, from: &Path, to: &Path) -> String {
    let (from, to) = (from.to_string_lossy(), to.to_string_lossy());
    let mut parts = text.split(&*from);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, rest| {
        let is_longer_name = rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c));
        text + if is_longer_name { &from } else { &to } + rest
    })
}
