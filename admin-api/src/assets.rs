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

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn a_missing_wasm_target_fails_the_build_with_its_fix() {
        let out = tempfile::tempdir().unwrap();
        // Like a compiler without the target, `echo` names a library folder that is not there.
        let mut script = Command::new(env!("BUILD_SCRIPT"));
        script.env("OUT_DIR", out.path()).env("RUSTC", "echo").env_remove("PENSTOCK_FILTER");
        let printed = String::from_utf8(script.output().unwrap().stdout).unwrap();
        let errors: Vec<_> =
            printed.lines().filter_map(|line| line.strip_prefix("cargo::error=")).collect();
        let fix =
            "Rust's WebAssembly target is missing. Run: rustup target add wasm32-unknown-unknown";
        assert_eq!(errors, [fix]);
    }
}
