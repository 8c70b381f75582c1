//! One HTTP stream's events.

use std::rc::Rc;

use penstock_engine::{
    reply::Merge,
    worker::{Decision, StreamId},
};
use proxy_wasm::{
    traits::{Context, HttpContext},
    types::{Action, MapType},
};

use crate::{
    abi,
    host::{self, CurrentRequest},
    root::Limiter,
};

pub struct Stream {
    id: StreamId,
    limiter: Rc<Limiter>,
    /// Whether the worker wants to hear of the rest of the stream.
    is_followed: bool,
}

impl Stream {
    pub fn new(id: StreamId, limiter: Rc<Limiter>) -> Self {
        Self { id, limiter, is_followed: false }
    }
}

impl Context for Stream {}

impl HttpContext for Stream {
    fn on_http_request_headers(&mut self, _: usize, _: bool) -> Action {
        match self.limiter.with(|worker| worker.on_request(self.id, &CurrentRequest::default())) {
            Some(Decision::Pass { note, is_followed }) => {
                self.is_followed = is_followed;
                host::leave_note(note);
                Action::Continue
            }
            Some(Decision::Refuse(refusal)) => {
                host::refuse(&refusal);
                Action::Pause
            }
            Some(Decision::Pause) => {
                self.is_followed = true;
                Action::Pause
            }
            None => Action::Continue,
        }
    }

    fn on_http_response_headers(&mut self, _: usize, is_last: bool) -> Action {
        const MAP: MapType = MapType::HttpResponseHeaders;
        if self.is_followed {
            let set = |name: &str, value: &[u8], merge| match merge {
                Merge::Add => abi::add_header(MAP, name, value),
                Merge::Replace => abi::replace_header(MAP, name, value),
            };
            let respond = |worker: &mut crate::root::Worker| {
                worker.on_response_headers(self.id, &|name| abi::header(MAP, name), is_last, set)
            };
            self.is_followed = self.limiter.with(respond).unwrap_or(true);
        }
        Action::Continue
    }

    fn on_http_response_trailers(&mut self, _: usize) -> Action {
        if self.is_followed {
            let read = |name: &str| abi::header(MapType::HttpResponseTrailers, name);
            self.limiter.with(|worker| worker.on_response_trailers(self.id, &read));
        }
        Action::Continue
    }
}

/// Envoy deletes a stream's context however the stream ended, so this one event stands in for
/// `on_done` and `on_log`, each of which would cost every request another call into the VM.
impl Drop for Stream {
    fn drop(&mut self) {
        if self.is_followed {
            self.limiter.with(|worker| worker.on_stream_end(self.id));
        }
    }
}
