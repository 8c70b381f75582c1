//! Commands about one client of one rule.

pub mod ban;
pub mod bans;
pub mod lookup;
pub mod reset;
pub mod unban;

use penstock_protocol::{
    Fingerprint,
    api::{Key, KeyRef},
};

use super::{
    client::Connection,
    terminal::{Output, Safe},
};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct KeyArgs {
    /// The rule's name
    rule: String,
    /// One value for each part of the rule's key, such as an address or an API key
    key: Vec<String>,
    /// Name the key by its fingerprint, as `penstock top` shows it
    #[arg(short, long, value_name = "HEX", conflicts_with = "key")]
    fingerprint: Option<Fingerprint>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl KeyArgs {
    fn reference(&self) -> KeyRef {
        KeyRef { rule: self.rule.clone(), key: self.key.clone(), fingerprint: self.fingerprint }
    }
}

/// `192.0.2.7 under login`, ready for the terminal.
fn describe(key: &Key) -> String {
    match key.label.as_str() {
        "" => format!("{} under {}", key.fingerprint, Safe(&key.rule)),
        label => format!("{} under {}", Safe(label), Safe(&key.rule)),
    }
}
