//! The filter and the dashboard, as `build.rs` left them.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};

/// The proxy-wasm module that Envoy loads.
pub const FILTER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/filter.wasm"));

/// In lower-case hexadecimal, as Envoy, Istio and Envoy Gateway take it.
pub fn filter_sha256() -> &'static str {
    static SHA256: LazyLock<String> = LazyLock::new(|| hex::encode(Sha256::digest(FILTER)));
    &SHA256
}

pub struct DashboardFile {
    /// Relative, such as `index.html`, `dashboard.js` or `dashboard_bg.wasm`.
    pub name: &'static str,
    pub content_type: &'static str,
    pub gzip: &'static [u8],
    /// With its quotes, ready to be a header's value.
    pub etag: String,
}

pub fn dashboard_file(name: &str) -> Option<&'static DashboardFile> {
    const BUILT: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/dashboard_files.rs"));
    static FILES: LazyLock<Vec<DashboardFile>> = LazyLock::new(|| {
        let describe = |&(name, gzip)| DashboardFile {
            name,
            content_type: content_type(name),
            gzip,
            etag: format!("\"{}\"", hex::encode(&Sha256::digest(gzip)[..16])),
        };
        BUILT.iter().map(describe).collect()
    });
    FILES.iter().find(|file| file.name == name)
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("wasm") => "application/wasm",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    }
}
