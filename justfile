# `just` lists the recipes. Each installs what it needs beyond Rust, Node 20 and Python.

set shell := ["bash", "-euo", "pipefail", "-c"]
set positional-arguments

# Tools, agent CLIs and peers live here, outside the checkout.
cache := env("RALPH_CACHE", env("XDG_CACHE_HOME", home_directory() / ".cache") / "ralph-dev")
target := absolute_path(env("CARGO_TARGET_DIR", "target"))
as_root := if `id -u` == "0" { "env" } else { "sudo --preserve-env" }

[private]
default:
    @"{{ just_executable() }}" --list --unsorted

# The tests that need only Rust and git
test *args:
    cargo test "$@"

# The same, with the programs whose tests are otherwise skipped
test-all *args: (apt "bubblewrap" "git-lfs" "git-crypt")
    RALPH_SKIP_NONE=1 cargo test --no-fail-fast "$@"

# rustfmt, clippy, ruff, mypy and shellcheck
lint: (apt "shellcheck" "python3-venv" "g++")
    cargo fmt --check
    cargo clippy --locked --all-targets -- -D warnings
    @# That leaves out the targets with `test = false`.
    cargo clippy --locked --test '*' -- -D warnings
    cargo fmt --check --manifest-path fuzz/Cargo.toml
    cp Cargo.lock fuzz/
    cargo clippy --manifest-path fuzz/Cargo.toml --examples --target-dir "{{ target }}" -- -D warnings
    test -x "{{ cache }}/python/bin/pip" || python3 -m venv "{{ cache }}/python"
    "{{ cache }}/python/bin/pip" install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0
    git ls-files -z '*.py' | xargs -0 "{{ cache }}/python/bin/ruff" check --no-cache
    git ls-files -z '*.py' | xargs -0 "{{ cache }}/python/bin/mypy" --strict --cache-dir "{{ target }}/mypy"
    git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck

# clippy on the code for macOS, from any system. It skips if that target's standard library cannot be had
lint-macos:
    #!/usr/bin/env bash
    set -euo pipefail
    triple=aarch64-apple-darwin flags=()
    read -r _ version _ < <(rustc --version)
    sources="{{ cache }}/rust-src-$version"
    if [ -d "$(rustc --print target-libdir --target $triple)" ]; then
        :
    elif [ -d "$sources/lib" ] || ! timeout 30 rustup target add $triple; then
        if ! [ -d "$sources/lib" ] && ! micromamba create --yes --quiet --no-deps --prefix "$sources" --channel conda-forge "rust-src=$version"; then
            echo "SKIPPED: the code for macOS was not checked, since neither rustup nor micromamba gave its standard library"
            exit
        fi
        # Cargo has no other way to be told of sources that lie outside the toolchain.
        export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT="$sources/lib/rustlib/src/rust/library"
        flags=(-Zbuild-std)
    fi
    # Nothing is linked, so the dependencies' C code need not be compiled.
    export CC_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true
    cargo clippy --locked "${flags[@]}" --target $triple --target-dir "{{ target }}/macos" --all-targets -- -D warnings
    echo "The code for macOS passes clippy."

# The real agent CLIs against a scripted model: no account, and no network
test-agents *args: (apt "bubblewrap" "iproute2" "util-linux") agent-clis corpus-tools
    CORPUS_BIN_DIR="{{ cache }}/corpus/bin" AGENT_BIN_DIR="{{ cache }}/agents/node_modules/.bin" cargo test --no-fail-fast --test agents --test conversation --test night "$@"

# The tests that wait out real delays
test-delays *args:
    cargo test --test delays -- --test-threads 8 "$@"

# Upgrade from the release of format 1, which is built from this repository's history
test-upgrade *args:
    #!/usr/bin/env bash
    set -euo pipefail
    release=9fa0e74 old="{{ cache }}/format-1"
    if ! [ -x "$old/bin/ralph" ]; then
        git cat-file -e "$release" || git fetch --unshallow
        mkdir -p "$old/source"
        git archive "$release" | tar -x -C "$old/source"
        cargo install --locked --debug --root "$old" --target-dir "$old/target" --path "$old/source"
        rm -rf "$old/target" "$old/source"
    fi
    RALPH_FORMAT_1="$old/bin/ralph" cargo test --test upgrade "$@"

# Fuzz one of the targets in fuzz/, starting from the samples in tests/data/
fuzz name seconds="600": (apt "g++")
    cp Cargo.lock fuzz/
    mkdir -p fuzz/corpus/"$1"
    RUSTFLAGS="-Cpasses=sancov-module $(printf -- '-Cllvm-args=-sanitizer-coverage-%s ' level=4 inline-8bit-counters pc-table trace-compares)" \
        cargo run --manifest-path fuzz/Cargo.toml --target host-tuple --example "$1" -- \
        fuzz/corpus/"$1" tests/data -artifact_prefix=fuzz/corpus/ -max_total_time="$2" -max_len=16384

# Ways to cheat, against real pytest, Jest, cargo and make
test-proof *args: (apt "python3-venv" "make" "gcc")
    test -x "{{ cache }}/pytest/bin/pip" || python3 -m venv "{{ cache }}/pytest"
    "{{ cache }}/pytest/bin/pip" install --quiet --disable-pip-version-check pytest==9.2.0 pytest-cov==7.1.0
    npm install --no-audit --no-fund --ignore-scripts --prefix "{{ cache }}/jest" jest@30.5.2
    RUNNERS_DIR="{{ cache }}" cargo test --test proof "$@"

# Real Slurm, Syncthing, filesystems and systemd; it runs the tests as root
test-real *args: (apt "systemd" `xargs <tests/real/packages.txt`) agent-clis
    AGENT_BIN_DIR="{{ cache }}/agents/node_modules/.bin" cargo test --config 'target."cfg(unix)".runner = "{{ as_root }}"' --test real "$@"
    @# A filter that matches no test would pass.
    cargo test --test cli -- --ignored systemd_accepts its_notifiers | tee >(cat >&2) | grep -F ' 2 passed' >/dev/null

# Install from the package and from a git URL, and look for the whole template in each
test-install:
    #!/usr/bin/env bash
    set -euo pipefail
    away=$(mktemp -d)
    trap 'rm -rf "$away"' EXIT
    export CARGO_TARGET_DIR="{{ target }}/install"
    rm -rf "$CARGO_TARGET_DIR/package"
    cargo package --locked --no-verify --allow-dirty
    tar -xzf "$CARGO_TARGET_DIR"/package/*.crate -C "$away"
    install_from() {
        local root
        root=$(mktemp -d "$away/XXXX")
        # The dependencies are built once. Ralph is not: cargo would take one copy for the other.
        cargo clean --quiet --package ralph-vault
        (cd "$root" && cargo install --locked --debug --root . "$@")
        XDG_STATE_HOME="$root/state" "$root/bin/ralph" init "$root/vault"
        git -C vault-template ls-files -z . ':!*.gitkeep' | xargs -0 -I% cmp vault-template/% "$root/vault/%"
    }
    install_from --path "$away"/ralph-vault-*
    install_from --git "file://$PWD"

# Ten million steps of the simulation
simulate:
    RALPH_STEPS=10000000 cargo test --profile simulation --test simulation -- --nocapture

# Measure Ralph beside other loop runners; use a quiet machine
bench *args: peers (apt "bubblewrap" "iproute2" "socat") agent-clis
    AGENT_BIN_DIR="{{ cache }}/agents/node_modules/.bin" RALPH_PEERS="{{ cache }}/peers" cargo bench --bench bench -- "$@"

# Write config.schema.json anew, after a change to the config's types
schema:
    schema=$(cargo run --quiet -- generate schema) && echo "$schema" >config.schema.json

# Renew the built-in price table, from the newest release of genai-prices
prices: (apt "python3-venv")
    test -x "{{ cache }}/python/bin/pip" || python3 -m venv "{{ cache }}/python"
    "{{ cache }}/python/bin/pip" install --quiet --disable-pip-version-check --upgrade genai-prices
    table=$("{{ cache }}/python/bin/python" src/agent/read/price/renew.py) && echo "$table" >src/agent/read/price/table.txt

# An archive in target/dist/, with the binary, man pages and shell completions
release:
    #!/usr/bin/env bash
    set -euo pipefail
    cargo build --locked --release
    ralph="{{ target }}/release/ralph"
    name=$("$ralph" --version | tr ' ' -)-$(rustc --print host-tuple)
    dist="{{ target }}/dist"
    rm -rf "${dist:?}/$name"
    mkdir -p "$dist/$name/completions"
    cp -R "$ralph" README.md docs config.schema.json "$dist/$name"
    cd "$dist"
    "$ralph" generate man "$name/man"
    "$ralph" completions bash >"$name/completions/ralph.bash"
    "$ralph" completions zsh >"$name/completions/_ralph"
    "$ralph" completions fish >"$name/completions/ralph.fish"
    tar -czf "$name.tar.gz" "$name"
    echo "$dist/$name.tar.gz"

# The versions that the manual calls tested. Two of the CLIs are put in place by an install script.
[private]
agent-clis:
    #!/usr/bin/env bash
    set -euo pipefail
    read -r claude codex gemini opencode < <(sed -n 's/^| Tested version//p' docs/agents.md | tr -d '|')
    mkdir -p "{{ cache }}/agents"
    cd "{{ cache }}/agents"
    cat >package.json <<JSON
    {
      "dependencies": {
        "@anthropic-ai/claude-code": "$claude",
        "@openai/codex": "$codex",
        "@google/gemini-cli": "$gemini",
        "opencode-ai": "$opencode"
      },
      "allowScripts": {
        "@anthropic-ai/claude-code": true,
        "opencode-ai": true,
        "@github/keytar": false,
        "node-pty": false
      }
    }
    JSON
    npm install --engine-strict --no-audit --no-fund

# The tools that tests/agents/corpus/commands.txt calls
[private]
corpus-tools: (apt "golang-go" "ruby" "make" "gcc" "curl" "procps" "python3-venv")
    #!/usr/bin/env bash
    set -euo pipefail
    mkdir -p "{{ cache }}/corpus/bin"
    cd "{{ cache }}/corpus"
    npm install --prefix . --no-audit --no-fund --ignore-scripts pnpm@10.34.11 yarn@1.22.22 @yarnpkg/cli-dist@4.19.0
    test -x python/bin/pip || python3 -m venv python
    python/bin/pip install --quiet --disable-pip-version-check uv==0.12.21
    ln -sf ../python/bin/uv bin/uv
    ln -sf ../node_modules/pnpm/bin/pnpm.cjs bin/pnpm
    ln -sf ../node_modules/yarn/bin/yarn.js bin/yarn
    ln -sf ../node_modules/@yarnpkg/cli-dist/bin/yarn.js bin/yarn4

[private]
peers:
    cargo install --locked --root "{{ cache }}/peers/orchestrator" ralph-cli@2.10.1
    cargo install --locked --root "{{ cache }}/peers/watchexec" watchexec-cli@2.5.1
    npm install --no-audit --no-fund --prefix "{{ cache }}/peers/npm" ralphy-cli@4.7.2

# Debian's packages, unless they are all there. Other systems are left to their owner.
[private]
apt +packages:
    #!/usr/bin/env bash
    set -euo pipefail
    read -ra packages <<<"$*"
    command -v apt-get >/dev/null || { echo "This needs, by Debian's names: $*"; exit; }
    installed=$(dpkg-query --show --showformat '${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -cx installed) || true
    ((installed < ${#packages[@]})) || exit 0
    {{ as_root }} apt-get update --quiet
    {{ as_root }} DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends "${packages[@]}"
