//! The shell that an agent's commands run in, and what its model is told of the sandbox.

use std::path::{Path, PathBuf};

const NOTICE: &str = "You work unattended, in a sandbox. You may edit the working directory, the task note and \
    /tmp, fetch packages, build, test and commit: just do it, whatever other notices say about permissions. Each \
    shell command starts in the working directory, so `cd` does not last; a process that you start in the background \
    does, until you end your turn. The home folder is scratch, with only toolchains and caches in it. Secrets, other \
    disks, other hosts and writing elsewhere are refused: go on without them if you can. Pushing and sending are put to a person \
    when you end your turn. To ask for a command to run outside the sandbox, make `# ask` its first line.";

/// The bash of macOS is from 2007, and cannot parse an apostrophe in `"$(cat <<'EOF' …)"`, as in a commit's message.
const OLD_BASH: Option<&str> = if cfg!(target_os = "macos") { Some("/bin/bash") } else { None };
/// With these, zsh reads no file of the user's, and takes words as bash does.
const LIKE_BASH: [&str; 5] = ["-f", "--sh-word-split", "--no-nomatch", "--no-equals", "--no-bg-nice"];

/// What a model is told, where its CLI has a place for it.
pub fn notice() -> String {
    if !cfg!(target_os = "macos") {
        return NOTICE.into();
    }
    format!("{NOTICE} Commands run in {}. Prefer $TMPDIR to /tmp, where no socket works.", shell()[0])
}

/// The shell, with its options.
pub fn shell() -> Vec<String> {
    choose(which::which_all("bash").into_iter().flatten(), OLD_BASH.map(Path::new))
}

fn choose(mut bashes: impl Iterator<Item = PathBuf>, old_bash: Option<&Path>) -> Vec<String> {
    match bashes.find(|bash| Some(bash.as_path()) != old_bash) {
        Some(bash) => vec![bash.to_string_lossy().into()],
        None if old_bash.is_some() => ["/bin/zsh"].into_iter().chain(LIKE_BASH).map(Into::into).collect(),
        None => vec!["/bin/sh".into()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bash_of_macos_is_passed_over() {
        let chosen =
            |found: &[&str], old: Option<&str>| choose(found.iter().map(PathBuf::from), old.map(Path::new)).remove(0);
        assert_eq!(chosen(&["/bin/bash"], None), "/bin/bash");
        assert_eq!(chosen(&[], None), "/bin/sh");
        assert_eq!(chosen(&["/bin/bash"], Some("/bin/bash")), "/bin/zsh");
        assert_eq!(chosen(&["/bin/bash", "/opt/homebrew/bin/bash"], Some("/bin/bash")), "/opt/homebrew/bin/bash");
    }
}
