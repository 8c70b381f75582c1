//! Envoy, as the engine sees it.

use std::cell::OnceCell;

use penstock_engine::{
    reply::Refusal,
    request::{Headers, Source, Values, verified_claim},
    shared::SharedData,
    time::Micros,
    worker::{Host, Note, Outcome},
};
use proxy_wasm::types::MapType;

use crate::abi::{self, Clock};

/// Envoy takes version 0 to mean "overwrite", and any other to succeed on a missing key. So a first
/// write passes a version that a key which another worker has just written is all but sure not to have.
const NEVER_WRITTEN: u32 = u32::MAX;

pub struct Envoy;

impl SharedData for Envoy {
    fn get(&self, key: &[u8]) -> Option<(Vec<u8>, u32)> {
        abi::shared_data(key)
    }

    fn compare_and_swap(&self, key: &[u8], value: &[u8], version: Option<u32>) -> bool {
        abi::set_shared_data(key, value, version.unwrap_or(NEVER_WRITTEN))
    }
}

impl Host for Envoy {
    fn now(&self) -> Micros {
        abi::microseconds(Clock::Monotonic)
    }

    fn wall(&self) -> Micros {
        abi::microseconds(Clock::Wall)
    }

    fn random(&self) -> u128 {
        abi::random()
    }

    fn node(&self) -> String {
        String::from_utf8_lossy_owned(abi::property("xds\0node\0id").unwrap_or_default())
    }
}

/// The request whose headers have just arrived.
#[derive(Default)]
pub struct CurrentRequest {
    metadata: OnceCell<Vec<u8>>,
}

impl Source for CurrentRequest {
    fn headers(&self) -> Headers {
        Headers::from_bytes(abi::headers(MapType::HttpRequestHeaders).unwrap_or_default())
    }

    fn header(&self, name: &str) -> Option<Vec<u8>> {
        abi::header(MapType::HttpRequestHeaders, name)
    }

    fn address(&self) -> Option<Vec<u8>> {
        abi::property("source\0address")
    }

    fn route(&self) -> Option<Vec<u8>> {
        abi::property("xds\0route_name")
    }

    /// In the order in which Envoy's RBAC filter looks for a principal.
    fn peer(&self) -> Option<Vec<u8>> {
        [
            "connection\0uri_san_peer_certificate",
            "connection\0dns_san_peer_certificate",
            "connection\0subject_peer_certificate",
        ]
        .into_iter()
        .find_map(|path| abi::property(path).filter(|name| !name.is_empty()))
    }

    fn claim(&self, name: &str) -> Values<'_> {
        verified_claim(
            self.metadata.get_or_init(|| abi::property("metadata").unwrap_or_default()),
            name,
        )
    }
}

pub fn refuse(refusal: &Refusal) {
    log_outcome(Outcome::Denied, &refusal.rule);
    abi::send_response(
        refusal.status,
        "penstock_denied",
        refusal.headers.as_bytes(),
        &refusal.body,
        refusal.grpc_status,
    );
}

pub fn leave_note(note: Option<Note>) {
    if let Some(Note { outcome, rule }) = note {
        log_outcome(outcome, &rule);
    }
}

fn log_outcome(outcome: Outcome, rule: &str) {
    abi::set_property("penstock.outcome", outcome.name());
    abi::set_property("penstock.rule", rule);
}
