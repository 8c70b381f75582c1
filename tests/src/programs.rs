//! Where the programs under test are.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use crate::repository;

/// `PENSTOCK_BIN` (absolute, or relative to the repository), else the debug build.
pub fn penstock_program() -> PathBuf {
    repository().join(env::var_os("PENSTOCK_BIN").unwrap_or("target/debug/penstock".into()))
}

/// `ENVOY_BIN`, else the one on `PATH`.
pub fn envoy_program() -> PathBuf {
    env::var_os("ENVOY_BIN").unwrap_or("envoy".into()).into()
}

/// The `penstock` command, free of any `PENSTOCK_*` settings of whoever runs the tests.
pub fn penstock() -> Command {
    let mut command = Command::new(penstock_program());
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"PENSTOCK_") {
            command.env_remove(name);
        }
    }
    command
}

/// The standard output of a command that must succeed.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("text")
}

/// The module that `penstock filter` writes.
pub fn filter_module() -> &'static Path {
    static MODULE: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = penstock_program().with_file_name("penstock-under-test.wasm");
        // Renamed into place, because another test program may be reading it.
        let draft = path.with_extension(std::process::id().to_string());
        output_of(penstock().args(["filter", "--out"]).arg(&draft));
        fs::rename(draft, &path).expect("the module is put in place");
        path
    });
    &MODULE
}
