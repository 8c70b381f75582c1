//! Variable-length integers (LEB128), for records whose every byte counts.

#[inline]
pub fn put(out: &mut Vec<u8>, value: u64) {
    write(value, |byte| out.push(byte));
}

/// Byte by byte, because in wasm a copy from a buffer is a call that costs more than the encoding.
#[inline]
pub fn write(mut value: u64, mut push: impl FnMut(u8)) {
    while value >= 0x80 {
        push(value as u8 | 0x80);
        value >>= 7;
    }
    push(value as u8);
}

#[inline]
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}
