//! Penstock works when it is installed away from its source.

use std::{fs, process::Command};

use penstock_tests::{output_of, repository};
use tempfile::TempDir;

use crate::demo::Demo;

#[tokio::test]
#[ignore = "builds a release: make test-install"]
async fn from_git_with_cargo_alone() {
    // A build folder of its own: cargo moves the binary out of it, and would overwrite the modules.
    let (root, target) = (TempDir::new().unwrap(), repository().join("target/install"));
    output_of(
        Command::new("cargo")
            .args(["install", "--locked", "--git", &format!("file://{}", repository().display())])
            .args(["penstock", "--root", ".", "--target-dir"])
            .arg(target)
            .env_remove("PENSTOCK_FILTER")
            .env_remove("PENSTOCK_DASHBOARD")
            .current_dir(&root),
    );
    Demo::start(&root.path().join("bin/penstock"), &["--no-traffic"]).await.try_out().await;
}

#[tokio::test]
#[ignore = "needs the archive: make test-install"]
async fn from_the_archive() {
    let root = TempDir::new().unwrap();
    let version = concat!("penstock-", env!("CARGO_PKG_VERSION"));
    let unpack = r#"
        (cd "$0" && sha256sum --check "$1"-*.tar.gz.sha256)
        tar --extract --strip-components 1 --file "$0/$1"-*.tar.gz
        sha256sum --check SHA256SUMS"#;
    let dist = repository().join("dist");
    output_of(Command::new("sh").args(["-ec", unpack]).arg(dist).arg(version).current_dir(&root));
    assert!(fs::read_to_string(root.path().join("LICENSE")).unwrap().contains("Apache License"));
    Demo::start(&root.path().join("penstock"), &["--no-traffic"]).await.try_out().await;
}

#[test]
fn setup_names_the_fix_for_a_wasm_target_that_it_cannot_add() {
    let root = TempDir::new().unwrap();
    let script = r#"
        mkdir -p scripts .tools/bin
        cp "$0/scripts/setup" scripts
        cp "$0/Cargo.toml" .
        for tool in bash cc cut dirname mkdir sed sort; do ln -s "$(command -v $tool)" .tools/bin; done
        printf '#!/bin/sh\necho rustc 99.0.0' >.tools/bin/rustc
        printf '#!/bin/sh\nexit 1' | tee .tools/bin/cargo >.tools/bin/rustup
        chmod +x .tools/bin/rustc .tools/bin/cargo .tools/bin/rustup
        ! PATH=$PWD/.tools/bin scripts/setup rust 2>&1"#;
    let said =
        output_of(Command::new("sh").args(["-ec", script]).arg(repository()).current_dir(&root));
    let last = said.lines().last().unwrap();
    assert!(last.contains("run: rustup target add wasm32-unknown-unknown"), "{said}");
}
