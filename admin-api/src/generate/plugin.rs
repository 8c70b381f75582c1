//! The filter's own configuration, which every format carries.

use super::{Args, options::Mode, quoted};

const STARTER_RULES: &str = "\
rules:
  - name: per-client
    key: ip
    limit: 100/s
";

pub fn config(options: &Args, cluster: &str) -> String {
    let group = format!("group: {}\n", quoted(&options.group));
    match options.mode {
        Mode::Standalone => group + STARTER_RULES,
        Mode::Managed => format!("{group}admin:\n  cluster: {}\nrules: []\n", quoted(cluster)),
    }
}
