//! Finds the compilers, interpreters and tools that are installed outside the system's folders.

use std::path::{Path, PathBuf};

use super::home::at_home;
use super::host;
use crate::sandbox::policy::real;

/// The version managers, whose programs on the PATH are only shims.
#[rustfmt::skip]
const USUAL: &[&str] = &[
    ".rustup", ".cargo/bin", ".cargo/env", ".nvm", ".volta", ".local/share/fnm", ".bun/bin", ".pyenv", ".rbenv", ".rvm",
    ".asdf", ".local/share/mise", ".config/mise/config.toml", ".sdkman/candidates", ".gradle/jdks", "sdk",
    ".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx", ".local/pipx", ".local/lib",
    ".conda/envs", ".virtualenvs", ".local/share/virtualenvs", ".local/share/gem", ".gem/ruby", ".ghcup", ".nix-profile",
];
/// Each names a path, or a list of them.
#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    "RUSTUP_HOME", "NVM_DIR", "FNM_DIR", "VOLTA_HOME", "PYENV_ROOT", "RBENV_ROOT", "ASDF_DIR", "ASDF_DATA_DIR",
    "MISE_DATA_DIR", "CONDA_PREFIX", "MAMBA_ROOT_PREFIX", "VIRTUAL_ENV", "GOROOT", "GEM_HOME", "JAVA_HOME",
    "MAVEN_HOME", "GRADLE_HOME", "ANDROID_HOME", "DOTNET_ROOT", "CUDA_HOME", "PLAYWRIGHT_BROWSERS_PATH",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
    "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH",
];
/// One of these beside a folder of programs marks an installation.
const MARKS: [&str; 4] = ["lib", "libexec", "conda-meta", "pyvenv.cfg"];

pub fn find(home: &Path, is_trusted: &dyn Fn(&PathBuf) -> bool) -> Vec<PathBuf> {
    let mut found: Vec<_> = USUAL.iter().map(|name| at_home(home, name)).collect();
    found.extend(VARIABLES.iter().flat_map(|variable| paths_in(variable)));
    for folder in paths_in("PATH").into_iter().filter(is_trusted) {
        // The system's own thousands of links lead nowhere else.
        let is_users =
            real(&folder).starts_with(home) || folder.starts_with("/usr/local") || folder.starts_with("/tmp");
        if is_users || !host::is_system(&real(&folder)) {
            let programs = folder.read_dir().into_iter().flatten().flatten();
            let links = programs.filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink()));
            found.extend(links.flat_map(|link| of_program(&link.path(), home)));
        }
        found.push(installation(&folder, home).unwrap_or(folder));
    }
    found.retain(|path| !home.starts_with(path));
    found
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os(variable).unwrap_or_default()).filter(|path| path.is_absolute()).collect()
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
