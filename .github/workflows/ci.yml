# Not yet run on GitHub, only linted. Nothing in the macOS jobs has been run on a Mac.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # One test makes hosts of its own, which Ubuntu forbids by default.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # The tests need Linux, so this builds, lints, tries the sandbox and starts agents.
  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - run: cargo clippy --locked -- -D warnings
      - run: .ci/lint
      - run: cargo build --locked
      - run: target/debug/lnk doctor
      - name: Start an agent on each harness, and have it answer
        run: |
          agent() { target/debug/lnk agent "$@" --agent "$harness"; }
          for harness in openclaw hermes; do
            target/debug/lnk agent create "$harness" --harness "$harness" --model echo
            agent config set network none
            agent start || { agent logs; exit 1; }
            answer=$(agent chat send "Is anyone there?")
            grep "Is anyone there?" <<<"$answer"
            agent stop
          done

  release:
    if: github.ref_type == 'tag'
    needs: [linux, macos]
    strategy:
      matrix:
        include:
          - runner: ubuntu-24.04
            install: sudo apt-get update && sudo apt-get install --yes minisign musl-tools && rustup target add x86_64-unknown-linux-musl
          - runner: macos-15
            install: brew install minisign
    runs-on: ${{ matrix.runner }}
    environment: release
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: ${{ matrix.install }}
      - name: Build and sign
        env:
          MINISIGN_KEY: ${{ secrets.MINISIGN_KEY }}
          MINISIGN_PASSWORD: ${{ secrets.MINISIGN_PASSWORD }}
        run: |
          key=$(mktemp)
          trap 'rm "$key"' EXIT
          printenv MINISIGN_KEY >"$key"
          env -u MINISIGN_KEY scripts/release "$key" \
            --url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - name: Check that the tag names this version
        run: ls target/dist/lnk-"${GITHUB_REF_NAME#v}"-*.sha256
      - run: scripts/check-release target/dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist

  draft:
    needs: release
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes --repo "$GITHUB_REPOSITORY"
