//! The smallest possible limiter, as the benchmark's yardstick: one header, the clock, one get and
//! one set of shared data. It has no rules, reports nothing and never frees a key.

use std::time::UNIX_EPOCH;

use proxy_wasm::{
    traits::{Context, HttpContext},
    types::{Action, Status},
};

const NANOS_PER_REQUEST: u64 = 1_000;
const BURST_NANOS: u64 = 1_000_000_000;

proxy_wasm::main! {{
    proxy_wasm::set_http_context(|_, _| Box::new(Floor));
}}

struct Floor;

impl Context for Floor {}

impl HttpContext for Floor {
    fn on_http_request_headers(&mut self, _: usize, _: bool) -> Action {
        if self.admit().is_some() {
            return Action::Continue;
        }
        self.send_http_response(429, Vec::new(), None);
        Action::Pause
    }
}

impl Floor {
    /// A key's whole state is the time at which its bucket will be full again.
    fn admit(&self) -> Option<()> {
        let key = self.get_http_request_header("x-api-key")?;
        let now = self.get_current_time().duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64;
        loop {
            let (stored, version) = self.get_shared_data(&key);
            let stored = stored.and_then(|bytes| bytes.try_into().ok());
            let full_at = stored.map_or(0, u64::from_le_bytes).max(now) + NANOS_PER_REQUEST;
            if full_at > now + BURST_NANOS {
                return None;
            }
            match self.set_shared_data(&key, Some(&full_at.to_le_bytes()), version) {
                Err(Status::CasMismatch) => {}
                written => return written.ok(),
            }
        }
    }
}
