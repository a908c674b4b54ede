name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest Ubuntu on offer, because a program needs the C library that it was built on.
          - { os: ubuntu-22.04, name: linux-x86_64 }
          - { os: ubuntu-22.04-arm, name: linux-aarch64 }
          - { os: macos-latest, name: macos-aarch64 }
    runs-on: ${{ matrix.os }}
    env:
      ARCHIVE: sendoff-${{ github.ref_name }}-${{ matrix.name }}.tar.gz
    steps:
      - uses: actions/checkout@v5
      - run: rustup default 1.95
      - run: cargo build --release --locked --package sendoff-cli
      - name: Check that it is the tag's version, and that it runs
        run: |
          test "$(target/release/sendoff --version)" = "sendoff ${GITHUB_REF_NAME#v}"
          target/release/sendoff demo --messages 20
      - run: tar -czf "$ARCHIVE" README.md LICENSE-MIT LICENSE-APACHE -C target/release sendoff
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: ${{ env.ARCHIVE }}

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum ./*.tar.gz >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes ./*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
