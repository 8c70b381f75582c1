//! Penstock works when it is installed away from its source.

use std::{fs, process::Command};

use penstock_tests::{output_of, repository};
use tempfile::TempDir;

use crate::demo::Demo;

#[tokio::test]
#[ignore = "builds a release: make test-install"]
async fn from_git_with_cargo_alone() {
    let (root, target) = (TempDir::new().unwrap(), repository().join("target"));
    output_of(
        Command::new("cargo")
            .args(["install", "--locked", "--git", &format!("file://{}", repository().display())])
            .args(["penstock", "--root", ".", "--target-dir"])
            .arg(&target)
            // Dependencies that are already compiled are used again. Penstock's own crates are not.
            .env("PENSTOCK_WASM_TARGET_DIR", &target)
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
