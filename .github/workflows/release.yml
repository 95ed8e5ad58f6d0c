# Builds the archives for a tag such as v0.1.0, and drafts a release with them.
# Started by hand, it only builds. This workflow has been linted, and has not yet run.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # musl links statically, so the binary runs on nodes with any C library.
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      CC_x86_64_unknown_linux_musl: musl-gcc
      CC_aarch64_unknown_linux_musl: musl-gcc
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install musl
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes musl-tools
      - name: Build
        run: |
          rustup toolchain install stable --profile minimal --target "$TARGET"
          cargo +stable build --release --locked --target "$TARGET"
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test "$("target/$TARGET/release/nclu" --version)" = "nclu ${GITHUB_REF_NAME#v}"
      - name: Check that it is static
        if: runner.os == 'Linux'
        run: file "target/$TARGET/release/nclu" | grep -E 'static(ally|-pie) linked'
      - name: Run the demo
        # The demo cluster is broken, so the doctor exits 1.
        run: |
          code=0
          "target/$TARGET/release/nclu" doctor --demo || code=$?
          test "$code" -eq 1
      - name: Pack
        run: |
          mkdir "nclu-$TARGET"
          cp -R "target/$TARGET/release/nclu" completions man README.md LICENSE "nclu-$TARGET"
          tar -czf "nclu-$TARGET.tar.gz" "nclu-$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: nclu-${{ matrix.target }}
          path: nclu-${{ matrix.target }}.tar.gz

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum nclu-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" \
            --draft --generate-notes \
            nclu-*.tar.gz SHA256SUMS
