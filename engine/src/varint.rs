//! Variable-length integers, for records whose every byte counts.

pub fn put(out: &mut Vec<u8>, value: u64) {
    let mut buffer = [0; 10];
    if let Ok(bytes) = postcard::to_slice(&value, &mut buffer) {
        // A loop, because a call to memcpy costs more than these few bytes do in wasm.
        for byte in bytes {
            out.push(*byte);
        }
    }
}

pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}
