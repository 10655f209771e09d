//! The variables that commands get: those that builds need, and no others.

use std::ffi::OsString;

use super::plan::redact;

/// A name may end in `*`.
#[rustfmt::skip]
const NEEDED: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "NO_COLOR", "LANG", "LANGUAGE", "LC_*", "TZ", "CI",
    "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_DATA_DIRS", "SOURCE_DATE_EPOCH",
    "RALPH_VAULT", "RALPH_TASK", "RALPH_LOOP_ID", "RALPH_ITERATION", "RALPH_ROLE",
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "GIT_SSL_CAINFO",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NIX_SSL_CERT_FILE",
    "CC", "CXX", "AR", "LD", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH",
    "MAKEFLAGS", "PKG_CONFIG*", "CMAKE_*", "CCACHE_DIR", "SCCACHE_DIR", "LIBCLANG_PATH", "OPENSSL_DIR", "SDKROOT",
    "DEVELOPER_DIR", "NIX_CC*", "NIX_CFLAGS*", "NIX_LDFLAGS*", "NIX_BINTOOLS*", "CUDA_HOME", "CUDA_VISIBLE_DEVICES",
    "OMP_NUM_THREADS", "SLURM_JOB_ID", "SLURM_CPUS_*",
    "CARGO_*", "RUSTUP_*", "RUSTC*", "RUSTFLAGS", "RUSTDOCFLAGS", "RUST_BACKTRACE", "RUST_LOG",
    "NODE_ENV", "NODE_OPTIONS", "NODE_PATH", "NODE_EXTRA_CA_CERTS", "NVM_*", "FNM_*", "VOLTA_HOME", "npm_config_*",
    "NPM_CONFIG_*", "PNPM_HOME", "YARN_*", "COREPACK_*", "BUN_INSTALL", "DENO_DIR", "PLAYWRIGHT_BROWSERS_PATH",
    "PYTHON*", "PIP_*", "UV_*", "PYENV_*", "VIRTUAL_ENV", "CONDA_*", "MAMBA_*", "POETRY_HOME", "POETRY_VIRTUALENVS_*",
    "GOPATH", "GOROOT", "GOBIN", "GOFLAGS", "GOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB", "GOCACHE", "GOMODCACHE",
    "GOTOOLCHAIN", "GOOS", "GOARCH", "CGO_*",
    "GEM_HOME", "GEM_PATH", "BUNDLE_PATH", "RBENV_*", "RUBYOPT", "RUBYLIB",
    "JAVA_HOME", "MAVEN_HOME", "GRADLE_HOME", "SDKMAN_DIR", "ANDROID_HOME", "DOTNET_ROOT", "NUGET_PACKAGES",
    "ASDF_*", "MISE_*", "HOMEBREW_PREFIX",
];

/// Nobody is there to type.
const UNATTENDED: [(&str, &str); 4] =
    [("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_PAGER", "cat"), ("PAGER", "cat")];

/// The part of this process's environment that is needed, or that the config names.
pub fn allowed(named: &[String]) -> Vec<(OsString, OsString)> {
    let mut allowed: Vec<_> = UNATTENDED.iter().map(|(name, value)| (name.into(), value.into())).collect();
    for (name, value) in std::env::vars_os() {
        let Some(text) = name.to_str() else { continue };
        if named.iter().any(|pattern| matches(pattern, text)) {
            allowed.push((name, value));
        } else if is_needed(text) {
            let value = value.to_str().map_or(value.clone(), |value| redact::without_logins(value).into());
            allowed.push((name, value));
        }
    }
    allowed
}

/// A tool's variables are mostly settings, but its token is among them.
fn is_needed(name: &str) -> bool {
    NEEDED.contains(&name) || (NEEDED.iter().any(|pattern| matches(pattern, name)) && !redact::names_secret(name))
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}
