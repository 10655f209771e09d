//! The config's `protect`: what needs approval, and the hosts that need none.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const WRITE: &[&str] = &[
    // Other scripts act on what lies here.
    "Approved/",
    // Each of these can make a program run code outside the sandbox.
    ".claude/",
    ".mcp.json",
    ".codex/",
    ".gemini/",
    ".opencode/",
    "opencode.json",
    "opencode.jsonc",
    "~/.cache/opencode/",
    ".obsidian/",
    "**/.git/**/hooks/",
    "**/.git/**/config",
];

const READ: &[&str] = &[
    ".env",
    ".env.*",
    "!.env/",
    "!.env.example",
    "!.env.sample",
    "!.env.template",
    "*.pem",
    "*.key",
    "credentials.json",
    "token.json",
    "~/.ssh/",
    "~/.gnupg/",
    "~/.aws/",
    "~/.azure/",
    "~/.kube/",
    "~/.config/gcloud/",
    "~/.config/gh/",
    "~/.docker/config.json",
    "~/.netrc",
    "~/.git-credentials",
    "~/.pypirc",
    "~/.cargo/credentials.toml",
    "~/.claude/.credentials.json",
    "~/.codex/auth.json",
    "~/.gemini/oauth_creds.json",
    "~/.local/share/opencode/auth.json",
];

const RUN: &[&str] = &[
    "git push",
    "git send-email",
    "git reset --hard",
    "git clean",
    "cargo publish",
    "npm publish",
    "pnpm publish",
    "yarn publish",
    "uv publish",
    "poetry publish",
    "twine upload",
    "gem push",
    "gh",
    "ssh",
    "scp",
    "sftp",
    "mail",
    "sendmail",
    "msmtp",
    "sudo",
    "docker",
    "kubectl",
    "crontab",
];

const EXCEPT_HOSTS: &[&str] = &[
    "index.crates.io",
    "static.crates.io",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "pypi.org",
    "files.pythonhosted.org",
    "proxy.golang.org",
    "sum.golang.org",
    "rubygems.org",
    "index.rubygems.org",
];

/// What needs approval even inside the workdir. A list that is given replaces its default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Protect {
    /// What agents may not write without approval, as patterns in the style of `.gitignore`.
    pub write: Vec<String>,
    /// What agents may not read without approval, in the same style.
    pub read: Vec<String>,
    /// Commands that agents may not run without approval, by their first words.
    pub run: Vec<String>,
    /// The hosts that commands reach without approval: `host`, `*.domain` or `localhost:PORT`.
    pub except_hosts: Vec<String>,
}

impl Default for Protect {
    fn default() -> Self {
        let [write, read, run, except_hosts] =
            [WRITE, READ, RUN, EXCEPT_HOSTS].map(|list| list.iter().map(|&entry| entry.to_owned()).collect());
        Self { write, read, run, except_hosts }
    }
}
