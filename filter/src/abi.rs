//! Every host call, with failure as a value.
//!
//! The SDK's own wrappers panic on a header name that is not UTF-8, on a null property, and on any
//! status that they do not expect, so the filter calls the ABI itself. Dispatching events and HTTP
//! calls stays with the SDK.

use std::ptr::null_mut;

use proxy_wasm::types::{BufferType, LogLevel, MapType, MetricType, StreamType};

const OK: u32 = 0;

type Out<T> = *mut T;

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    fn proxy_log(level: LogLevel, text: *const u8, size: usize) -> u32;
    fn proxy_set_tick_period_milliseconds(period: u32) -> u32;
    fn proxy_set_effective_context(context: u32) -> u32;
    fn proxy_get_buffer_bytes(
        buffer: BufferType,
        start: usize,
        most: usize,
        data: Out<*mut u8>,
        size: Out<usize>,
    ) -> u32;
    fn proxy_get_header_map_pairs(map: MapType, data: Out<*mut u8>, size: Out<usize>) -> u32;
    fn proxy_get_header_map_value(
        map: MapType,
        name: *const u8,
        name_size: usize,
        data: Out<*mut u8>,
        size: Out<usize>,
    ) -> u32;
    fn proxy_add_header_map_value(
        map: MapType,
        name: *const u8,
        name_size: usize,
        value: *const u8,
        size: usize,
    ) -> u32;
    fn proxy_replace_header_map_value(
        map: MapType,
        name: *const u8,
        name_size: usize,
        value: *const u8,
        size: usize,
    ) -> u32;
    fn proxy_get_property(
        path: *const u8,
        path_size: usize,
        data: Out<*mut u8>,
        size: Out<usize>,
    ) -> u32;
    fn proxy_set_property(path: *const u8, path_size: usize, value: *const u8, size: usize) -> u32;
    fn proxy_get_shared_data(
        key: *const u8,
        key_size: usize,
        data: Out<*mut u8>,
        size: Out<usize>,
        cas: Out<u32>,
    ) -> u32;
    fn proxy_set_shared_data(
        key: *const u8,
        key_size: usize,
        value: *const u8,
        size: usize,
        cas: u32,
    ) -> u32;
    fn proxy_register_shared_queue(name: *const u8, name_size: usize, queue: Out<u32>) -> u32;
    fn proxy_enqueue_shared_queue(queue: u32, value: *const u8, size: usize) -> u32;
    fn proxy_dequeue_shared_queue(queue: u32, data: Out<*mut u8>, size: Out<usize>) -> u32;
    fn proxy_continue_stream(stream: StreamType) -> u32;
    fn proxy_send_local_response(
        status: u32,
        details: *const u8,
        details_size: usize,
        body: *const u8,
        body_size: usize,
        headers: *const u8,
        headers_size: usize,
        grpc_status: u32,
    ) -> u32;
    fn proxy_define_metric(
        kind: MetricType,
        name: *const u8,
        name_size: usize,
        metric: Out<u32>,
    ) -> u32;
    fn proxy_increment_metric(metric: u32, by: i64) -> u32;
    fn proxy_record_metric(metric: u32, value: u64) -> u32;
}

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    fn clock_time_get(clock: u32, precision: u64, nanoseconds: Out<u64>) -> u32;
    fn random_get(buffer: *mut u8, size: usize) -> u32;
    fn environ_sizes_get(count: Out<usize>, size: Out<usize>) -> u32;
    fn environ_get(pointers: Out<*mut u8>, buffer: *mut u8) -> u32;
}

// SAFETY, for every call below: the host reads only within the slices and writes only to the
// places that it is given, all of which outlive the call.

#[derive(Clone, Copy)]
pub enum Clock {
    Wall = 0,
    Monotonic = 1,
}

pub fn microseconds(clock: Clock) -> u64 {
    let mut nanoseconds = 0;
    unsafe { clock_time_get(clock as u32, 0, &mut nanoseconds) };
    nanoseconds / 1_000
}

pub fn random() -> u128 {
    let mut bytes = [0; 16];
    unsafe { random_get(bytes.as_mut_ptr(), bytes.len()) };
    u128::from_le_bytes(bytes)
}

/// A variable that the VM's configuration passes in.
pub fn environment(name: &str) -> Option<String> {
    let (mut count, mut size) = (0, 0);
    unsafe { environ_sizes_get(&mut count, &mut size) };
    let (mut pointers, mut buffer) = (vec![null_mut(); count], vec![0; size]);
    unsafe { environ_get(pointers.as_mut_ptr(), buffer.as_mut_ptr()) };
    let variables = String::from_utf8(buffer).ok()?;
    variables
        .split('\0')
        .find_map(|variable| Some(variable.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

pub fn log(level: LogLevel, text: &str) {
    let text = ["penstock: ", text].concat();
    unsafe { proxy_log(level, text.as_ptr(), text.len()) };
}

pub fn set_tick_period(milliseconds: u32) {
    unsafe { proxy_set_tick_period_milliseconds(milliseconds) };
}

pub fn enter_context(context: u32) -> bool {
    unsafe { proxy_set_effective_context(context) == OK }
}

pub fn buffer(buffer: BufferType, most: usize) -> Option<Vec<u8>> {
    received(|data, size| unsafe { proxy_get_buffer_bytes(buffer, 0, most, data, size) })
}

pub fn headers(map: MapType) -> Option<Vec<u8>> {
    received(|data, size| unsafe { proxy_get_header_map_pairs(map, data, size) })
}

pub fn header(map: MapType, name: &str) -> Option<Vec<u8>> {
    received(|data, size| unsafe {
        proxy_get_header_map_value(map, name.as_ptr(), name.len(), data, size)
    })
}

pub fn add_header(map: MapType, name: &str, value: &[u8]) {
    unsafe {
        proxy_add_header_map_value(map, name.as_ptr(), name.len(), value.as_ptr(), value.len())
    };
}

pub fn replace_header(map: MapType, name: &str, value: &[u8]) {
    unsafe {
        proxy_replace_header_map_value(map, name.as_ptr(), name.len(), value.as_ptr(), value.len())
    };
}

/// NUL separates the steps of `path`.
pub fn property(path: &str) -> Option<Vec<u8>> {
    received(|data, size| unsafe { proxy_get_property(path.as_ptr(), path.len(), data, size) })
}

/// Writes the filter state `wasm.<name>`.
pub fn set_property(name: &str, value: &str) {
    unsafe { proxy_set_property(name.as_ptr(), name.len(), value.as_ptr(), value.len()) };
}

pub fn shared_data(key: &[u8]) -> Option<(Vec<u8>, u32)> {
    let mut cas = 0;
    let value = received(|data, size| unsafe {
        proxy_get_shared_data(key.as_ptr(), key.len(), data, size, &mut cas)
    })?;
    Some((value, cas))
}

pub fn set_shared_data(key: &[u8], value: &[u8], cas: u32) -> bool {
    unsafe {
        proxy_set_shared_data(key.as_ptr(), key.len(), value.as_ptr(), value.len(), cas) == OK
    }
}

pub fn register_queue(name: &str) -> Option<u32> {
    let mut queue = 0;
    unsafe { proxy_register_shared_queue(name.as_ptr(), name.len(), &mut queue) == OK }
        .then_some(queue)
}

/// Envoy then calls `on_queue_ready` on the root that registered the queue.
pub fn signal_queue(queue: u32) {
    unsafe { proxy_enqueue_shared_queue(queue, b"".as_ptr(), 0) };
}

pub fn clear_signal(queue: u32) {
    received(|data, size| unsafe { proxy_dequeue_shared_queue(queue, data, size) });
}

pub fn resume_request() {
    unsafe { proxy_continue_stream(StreamType::HttpRequest) };
}

pub fn send_response(status: u16, details: &str, headers: &[u8], body: &[u8], grpc_status: u32) {
    unsafe {
        proxy_send_local_response(
            status.into(),
            details.as_ptr(),
            details.len(),
            body.as_ptr(),
            body.len(),
            headers.as_ptr(),
            headers.len(),
            grpc_status,
        )
    };
}

pub fn define_metric(kind: MetricType, name: &str) -> Option<u32> {
    let mut metric = 0;
    unsafe { proxy_define_metric(kind, name.as_ptr(), name.len(), &mut metric) == OK }
        .then_some(metric)
}

pub fn set_gauge(metric: u32, value: u64) {
    unsafe { proxy_record_metric(metric, value) };
}

pub fn add_to_counter(metric: u32, by: u64) {
    unsafe { proxy_increment_metric(metric, by.cast_signed()) };
}

/// Takes over the bytes that a host call returns.
#[inline]
fn received(call: impl FnOnce(Out<*mut u8>, Out<usize>) -> u32) -> Option<Vec<u8>> {
    let (mut data, mut size) = (null_mut(), 0);
    if call(&mut data, &mut size) != OK {
        return None;
    }
    // SAFETY: the host got exactly `size` bytes from the SDK's exported allocator, and filled them.
    Some(if data.is_null() || size == 0 {
        Vec::new()
    } else {
        unsafe { Vec::from_raw_parts(data, size, size) }
    })
}
