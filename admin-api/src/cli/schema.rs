use super::terminal::{print, to_json};
use crate::http::openapi::rule_file_schema;

/// Print the JSON Schema of rule files, for editors.
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args) -> anyhow::Result<()> {
    print(&to_json(&rule_file_schema())?)
}
