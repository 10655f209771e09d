//! The home folder as commands see it: a scratch folder, with toolchains, caches and tools' settings.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Plan, Rule, make_way, redact, toolchains};
use crate::git::{self, Git};
use crate::log::OrLog;
use crate::sandbox::policy::{ResolvedPolicy, real};

/// These move a part of the home folder elsewhere.
const MOVES: [(&str, &str); 7] = [
    (".cache", "XDG_CACHE_HOME"),
    (".config", "XDG_CONFIG_HOME"),
    (".local/share", "XDG_DATA_HOME"),
    (".local/state", "XDG_STATE_HOME"),
    (".cargo", "CARGO_HOME"),
    (".claude", "CLAUDE_CONFIG_DIR"),
    (".codex", "CODEX_HOME"),
];

/// Where package managers and compilers keep what they fetch. One that is not there is made in scratch.
#[rustfmt::skip]
const CACHES: &[&str] = &[
    ".cargo/registry", ".cargo/git", ".cargo/.package-cache", ".cargo/.package-cache-mutate", ".cache/sccache",
    ".npm/_cacache", ".npm/_npx", ".local/share/pnpm/store", ".cache/pnpm", ".cache/yarn", ".yarn/berry",
    ".cache/node", ".cache/node-gyp", ".bun/install/cache", ".cache/deno",
    ".cache/ms-playwright", ".cache/puppeteer", ".cache/Cypress",
    ".cache/pip", ".cache/uv", ".cache/pypoetry", ".cache/pre-commit", ".cache/huggingface/hub", ".conda/pkgs",
    "go/pkg", ".cache/go-build", ".cache/ccache", ".ccache", ".cache/gem", ".bundle/cache",
    ".m2/repository", ".m2/wrapper", ".gradle/caches", ".gradle/wrapper", ".nuget/packages", ".cache/composer",
    "Library/pnpm/store", "Library/Caches/pip", "Library/Caches/Yarn", "Library/Caches/go-build",
    "Library/Caches/pypoetry", "Library/Caches/ms-playwright",
];
#[rustfmt::skip]
const CACHE_VARIABLES: &[&str] = &[
    "CARGO_TARGET_DIR", "npm_config_cache", "YARN_CACHE_FOLDER", "PIP_CACHE_DIR", "UV_CACHE_DIR", "GOMODCACHE",
    "GOCACHE", "CCACHE_DIR", "SCCACHE_DIR", "NUGET_PACKAGES",
];

/// Settings that name registries and versions. Commands get copies, without the logins.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc", ".cargo/config.toml", ".config/pip/pip.conf",
    ".pip/pip.conf", ".config/uv/uv.toml", ".condarc", ".config/go/env", ".gemrc", ".tool-versions",
    ".python-version", ".nvmrc", ".config/git/ignore", ".config/git/attributes",
];
/// The parts of git's global config that commands get.
#[rustfmt::skip]
const GIT_SETTINGS: &[&str] = &[
    "user.name", "user.email", "init.defaultbranch", "core.", "alias.", "filter.", "safe.", "merge.", "diff.",
    "rebase.", "pull.", "branch.", "rerere.",
];
const GIT_PATHS: [&str; 3] = ["core.excludesfile", "core.attributesfile", "core.hookspath"];

/// Where this part of the home folder is.
pub fn at_home(home: &Path, name: &str) -> PathBuf {
    let moved =
        |(usual, variable): &(&str, &str)| Some(path_in(variable)?.join(Path::new(name).strip_prefix(usual).ok()?));
    MOVES.iter().find_map(moved).unwrap_or_else(|| home.join(name))
}

pub fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

impl Plan {
    pub(super) fn hide_home(&mut self, resolved: &ResolvedPolicy) -> Result<()> {
        let can_hide = |folder: &Path| folder.is_dir() && folder.parent().is_some();
        if can_hide(&resolved.home) {
            self.replace(&resolved.home, self.scratch_home())?;
        }
        for (_, variable) in MOVES {
            if let Some(folder) = path_in(variable).filter(|folder| can_hide(folder) && self.shows(&real(folder))) {
                self.replace(&folder, self.scratch.join(variable))?;
            }
        }
        Ok(())
    }

    pub(super) fn furnish_home(&mut self, resolved: &ResolvedPolicy) -> Result<()> {
        let (home, protect) = (&resolved.home, &resolved.policy.protect);
        // An agent can have made anything in its workdir a link to anywhere.
        let is_trusted = |path: &PathBuf| !resolved.open.iter().any(|open| path.starts_with(open));
        let git_settings = git_settings(&resolved.workdir).or_log("read git's global config").unwrap_or_default();
        let git_paths = git_settings.iter().filter(|(key, _)| GIT_PATHS.contains(&key.as_str())).map(|(_, path)| path);
        let mut shown = toolchains::find(home, &is_trusted);
        shown.extend(git_paths.chain(&protect.except_paths).map(|path| resolved.locate(home, path)));
        self.show_all(shown.into_iter().filter(is_trusted));

        let mut caches: Vec<_> = CACHES.iter().map(|name| at_home(home, name)).collect();
        caches.extend(CACHE_VARIABLES.iter().filter_map(|variable| path_in(variable)));
        caches.extend(path_in("GOPATH").map(|folder| folder.join("pkg")));
        for cache in caches.iter().filter(|cache| is_trusted(cache) && !home.starts_with(cache)) {
            self.let_write(cache);
        }
        // Where the home folder is the workdir, Ralph's state still is not for the agent to read.
        for folder in resolved.closed.iter().filter(|it| !it.starts_with(&resolved.vault) && it.is_dir()) {
            if self.shows(folder) {
                self.rules.insert(folder.clone(), Rule::Hide);
            }
        }

        for file in SETTINGS.iter().map(|name| at_home(home, name)).filter(|file| file.is_file()) {
            if let Some(text) = fs_err::read_to_string(&file).or_log("copy a tool's settings") {
                self.seed(&file, &redact::settings(&text))?;
            }
        }
        self.seed(&home.join(".gitconfig"), &git_settings.iter().map(git_line).collect::<String>())?;
        self.blank_out_tokens(&resolved.workdir.join(".npmrc"));
        Ok(())
    }

    /// Puts a file into a scratch folder once. What commands then change in it stays.
    fn seed(&self, file: &Path, text: &str) -> Result<()> {
        let Some((root, rest)) = self.in_scratch(file) else { return Ok(()) };
        let place = make_way(&root, &rest)?;
        if place.symlink_metadata().is_err() {
            fs_err::File::create_new(place)?.write_all(text.as_bytes())?;
        }
        Ok(())
    }

    /// Yarn 1 and pnpm refuse a project's `.npmrc` that names a variable which is not set.
    fn blank_out_tokens(&mut self, npmrc: &Path) {
        let text = if npmrc.is_file() { fs_err::read_to_string(npmrc).or_log("read .npmrc") } else { None };
        for name in text.iter().flat_map(|text| text.split("${").skip(1)).filter_map(|it| Some(it.split_once('}')?.0)) {
            let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if is_name && redact::names_secret(name) && !self.env.iter().any(|(other, _)| other == name) {
                self.env.push((name.into(), "".into()));
            }
        }
    }
}

/// As they hold in this folder, with their includes.
fn git_settings(folder: &Path) -> Result<Vec<(String, String)>> {
    let listed = Git::at(folder).output(&["config", "--global", "--includes", "--get-regexp", "-z", "."], b"")?;
    let entries = listed.expect(&[0, 1])?.stdout;
    let pairs = git::entries(&entries).filter_map(|entry| entry.to_str()?.split_once('\n'));
    let needed = pairs.filter(|(key, _)| GIT_SETTINGS.iter().any(|start| key.starts_with(start)));
    Ok(needed.map(|(key, value)| (key.into(), redact::without_logins(value))).collect())
}

fn git_line((key, value): &(String, String)) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let section = section.split_once('.').map_or(section.to_owned(), |(main, sub)| format!("{main} {}", quoted(sub)));
    format!("[{section}]\n\t{name} = {}\n", quoted(value))
}
