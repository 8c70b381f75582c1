//! The project's own files, for tests that run what it ships.

use std::{fs, path::Path};

use serde_json::Value;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the workspace")
}

/// The text of a file, by its path in the repository.
pub fn project_file(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The text of a file under `envoy/`.
pub fn shipped(path: &str) -> String {
    project_file(&format!("envoy/{path}"))
}

/// Each document of a YAML text.
pub fn documents(yaml: &str) -> Vec<Value> {
    yaml.split("\n---\n").map(|text| serde_saphyr::from_str(text).expect("YAML")).collect()
}
