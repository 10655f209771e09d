name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tests build the last release from the history.
          fetch-depth: 0
        with:
          fetch-depth: 0 # `cargo install --git` cannot fetch from a shallow clone
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Use the oldest Rust that Cargo.toml allows
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
      - name: Allow the user namespaces that the sandbox and the rigs need
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run
