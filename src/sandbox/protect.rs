//! The config's `protect`, and the defaults that it adds to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Other scripts act on what lies here.
const WRITE_ASKED: &[&str] = &["Approved/"];

/// What the four CLIs load from a project. Each can name a program that runs outside the sandbox.
pub const CLI_SETTINGS: &[&str] =
    &[".claude/", ".mcp.json", ".codex/", ".gemini/", ".opencode/", "opencode.json", "opencode.jsonc"];
/// Where Claude Code's subagents get worktrees of their own.
pub const SUBAGENT_WORKTREES: &str = ".claude/worktrees";
/// What it loads from beside them.
pub const CLAUDE_LOADS: &[&str] = &[
    "settings.json",
    "settings.local.json",
    "CLAUDE.md",
    "agents",
    "commands",
    "hooks",
    "rules",
    "skills",
    "workflows",
];

/// Programs that the user runs load code from these.
const WRITE_REFUSED: &[&str] = &[".obsidian/", "**/.git/**/hooks/", "**/.git/**/config"];

/// The files that the CLIs take for instructions.
pub const INSTRUCTIONS: &[&str] = &["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md"];

#[rustfmt::skip]
const READ: &[&str] = &[
    ".env", ".env.*", "*.env", "!.env/", "!.env.example", "!.env.sample", "!.env.template", "!.env.dist",
    ".envrc", ".dev.vars", ".netrc", ".pgpass", ".pypirc", ".git-credentials", ".vault-token",
    "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.kdbx", "id_rsa", "id_ecdsa", "id_ed25519",
    "*.tfstate", "*.tfstate.backup", "*.tfvars", "kubeconfig",
    "credentials.json", "token.json", "token.pickle", "client_secret*.json", "service[-_]account*.json",
    "secrets.json", "secrets.yaml", "secrets.yml", "secrets.toml",
    "**/.obsidian/plugins/*/data.json",
    // These hold the keys of MCP servers. The CLI that they are for still reads them.
    ".mcp.json", "opencode.json", "opencode.jsonc",
    "**/.claude/settings.local.json", "**/.codex/config.toml", "**/.gemini/settings.json",
    // The home folder is out of sight, unless it is the workdir or the config shows a part of it.
    "~/.ssh/", "~/.gnupg/", "~/.aws/", "~/.azure/", "~/.kube/", "~/.config/gcloud/", "~/.config/gh/",
    "~/.docker/config.json", "~/.cargo/credentials.toml", "~/.claude.json", "~/.claude/.credentials.json",
    "~/.codex/auth.json", "~/.gemini/oauth_creds.json", "~/.local/share/opencode/auth.json",
];

/// These reach other people.
#[rustfmt::skip]
const RUN_ASKED: &[&str] = &[
    "git push", "git send-email", "cargo publish", "npm publish", "pnpm publish", "yarn publish", "yarn npm publish",
    "bun publish", "uv publish", "poetry publish", "twine upload", "gem push", "mvn deploy", "docker push",
    "gh pr create", "gh pr comment", "gh pr review", "gh pr merge", "gh pr close", "gh issue create",
    "gh issue comment", "gh issue close", "gh release create", "scp", "sftp", "mail", "sendmail", "msmtp",
];

/// These cannot work in the sandbox.
const RUN_REFUSED: &[&str] = &["gh", "ssh", "sudo", "docker", "kubectl", "crontab"];

/// These destroy work that only a checkpoint could bring back.
const RUN_DESTRUCTIVE: &[&str] = &["git reset --hard", "git clean"];

#[rustfmt::skip]
const EXCEPT_HOSTS: &[&str] = &[
    "index.crates.io", "static.crates.io", "static.rust-lang.org",
    "registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com",
    "pypi.org", "files.pythonhosted.org", "conda.anaconda.org", "repo.anaconda.com",
    GO_PROXY, "sum.golang.org",
    "rubygems.org", "index.rubygems.org",
    "repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org",
    "services.gradle.org", "api.nuget.org", "repo.packagist.org",
];
pub const GO_PROXY: &str = "proxy.golang.org";

/// What agents may not do even inside the workdir, and what they get beyond it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Protect {
    /// More that agents may not write without approval, as patterns in the style of `.gitignore`.
    /// `!pattern` takes a default away.
    pub write: Vec<String>,
    /// More that agents may not read, in the same style.
    pub read: Vec<String>,
    /// More commands that need approval, by their first words. `!words` takes a default away.
    pub run: Vec<String>,
    /// The hosts that commands reach: `host`, `*.domain` or `localhost:PORT`. It replaces the default.
    pub except_hosts: Vec<String>,
    /// More files and folders that agents may read.
    pub except_paths: Vec<String>,
    /// Variables that commands get, beside those that builds need. A name may end in `*`.
    pub except_env: Vec<String>,
}

impl Default for Protect {
    fn default() -> Self {
        Self {
            write: Vec::new(),
            read: Vec::new(),
            run: Vec::new(),
            except_hosts: owned(EXCEPT_HOSTS).collect(),
            except_paths: Vec::new(),
            except_env: Vec::new(),
        }
    }
}

impl Protect {
    pub fn secrets(&self) -> Vec<String> {
        owned(READ).chain(self.read.clone()).collect()
    }

    /// What a person is always asked about. In a worktree, that is only what the user named.
    pub fn writes_asked(&self, in_worktree: bool) -> Vec<String> {
        owned(if in_worktree { &[] } else { WRITE_ASKED }).chain(self.write.clone()).collect()
    }

    /// All that is protected from writing.
    pub fn writes(&self, in_worktree: bool) -> Vec<String> {
        let mut patterns: Vec<_> = owned(CLI_SETTINGS).collect();
        patterns.push(format!("!**/{SUBAGENT_WORKTREES}/"));
        if !in_worktree {
            patterns.extend(owned(WRITE_REFUSED));
        }
        patterns.extend(self.writes_asked(in_worktree));
        patterns
    }

    pub fn commands_asked(&self, can_be_undone: bool) -> Vec<&str> {
        let mut commands = self.without_removed(RUN_ASKED);
        if !can_be_undone {
            commands.extend(self.without_removed(RUN_DESTRUCTIVE));
        }
        commands.extend(self.run.iter().map(String::as_str).filter(|entry| !entry.starts_with('!')));
        commands
    }

    pub fn commands_refused(&self) -> Vec<&str> {
        self.without_removed(RUN_REFUSED)
    }

    fn without_removed(&self, defaults: &[&'static str]) -> Vec<&str> {
        let is_removed = |default: &str| self.run.iter().any(|entry| entry.strip_prefix('!') == Some(default));
        defaults.iter().copied().filter(|default| !is_removed(default)).collect()
    }
}

fn owned(list: &[&str]) -> impl Iterator<Item = String> {
    list.iter().map(|&entry| entry.to_owned())
}
