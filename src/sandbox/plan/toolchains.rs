//! Finds the compilers, interpreters and tools that are installed in the home folder.

use std::path::{Path, PathBuf};

use super::home::{at_home, path_in};
use crate::sandbox::policy::real;

/// The version managers, whose programs on the PATH are only shims.
#[rustfmt::skip]
const USUAL: &[&str] = &[
    ".rustup", ".cargo/bin", ".cargo/env", ".nvm", ".volta", ".local/share/fnm", ".bun/bin", ".pyenv", ".rbenv", ".rvm",
    ".asdf", ".local/share/mise", ".config/mise/config.toml", ".sdkman/candidates", ".gradle/jdks", "sdk",
    ".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx", ".local/pipx", ".local/lib",
    ".conda/envs", ".virtualenvs", ".local/share/virtualenvs", ".local/share/gem", ".gem/ruby", ".ghcup", ".nix-profile",
];
#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    "RUSTUP_HOME", "NVM_DIR", "FNM_DIR", "VOLTA_HOME", "PYENV_ROOT", "RBENV_ROOT", "ASDF_DIR", "ASDF_DATA_DIR",
    "MISE_DATA_DIR", "CONDA_PREFIX", "MAMBA_ROOT_PREFIX", "VIRTUAL_ENV", "GOROOT", "GEM_HOME", "JAVA_HOME",
    "MAVEN_HOME", "GRADLE_HOME", "ANDROID_HOME", "DOTNET_ROOT", "CUDA_HOME", "PLAYWRIGHT_BROWSERS_PATH",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
];
/// One of these beside a folder of programs marks an installation.
const MARKS: [&str; 4] = ["lib", "libexec", "conda-meta", "pyvenv.cfg"];

pub fn find(home: &Path, is_trusted: &dyn Fn(&PathBuf) -> bool) -> Vec<PathBuf> {
    let mut found: Vec<_> = USUAL.iter().map(|name| at_home(home, name)).collect();
    found.extend(VARIABLES.iter().filter_map(|variable| path_in(variable)));
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    for folder in std::env::split_paths(&search_path).filter(|it| it.is_absolute() && is_trusted(it)) {
        if real(&folder).starts_with(home) || folder.starts_with("/tmp") {
            let programs = folder.read_dir().into_iter().flatten().flatten();
            let links = programs.filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink()));
            found.extend(links.flat_map(|link| of_program(&link.path(), home)));
        }
        found.push(installation(&folder, home).unwrap_or(folder));
    }
    found.retain(|path| !home.starts_with(path));
    found
}

/// What a program needs in order to run: each link on the way to it, and what was installed with it.
pub fn of_program(program: &Path, home: &Path) -> Vec<PathBuf> {
    let step = |link: &PathBuf| {
        let target = link.parent()?.join(link.read_link().ok()?);
        Some(real(target.parent()?).join(target.file_name()?))
    };
    let with_company = |file: PathBuf| {
        let modules = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last().map(Path::to_owned);
        modules.or_else(|| installation(file.parent()?, home)).unwrap_or(file)
    };
    std::iter::successors(Some(program.to_owned()), step).take(8).map(with_company).collect()
}

/// The folder that these programs were installed into. A project with a `bin/` is none, nor is `~/.local`.
fn installation(programs: &Path, home: &Path) -> Option<PathBuf> {
    if programs.ends_with("node_modules/.bin") {
        return programs.parent().map(Path::to_owned);
    }
    let folder = programs.parent().filter(|_| ["bin", "sbin", "condabin"].iter().any(|it| programs.ends_with(it)))?;
    let is_installation = MARKS.iter().any(|mark| folder.join(mark).exists()) && !folder.join(".git").exists();
    (is_installation && !home.join(".local").starts_with(real(folder))).then(|| folder.to_owned())
}
