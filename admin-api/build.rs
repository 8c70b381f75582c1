//! Builds the filter and the dashboard, and leaves them in `OUT_DIR` for `src/assets.rs`.
//!
//! `PENSTOCK_FILTER` and `PENSTOCK_DASHBOARD` may name modules that are already compiled. Without
//! them each is built by a nested cargo, so that `cargo install` needs no other tool.

use std::{
    env,
    fmt::Write as _,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{self, Command},
};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use wasm_bindgen_cli_support::Bindgen;

const WASM_TARGET: &str = "wasm32-unknown-unknown";

/// The SDK exports every `proxy_on_*` callback, and Envoy pays a call into the VM for each one
/// that a request could trigger. Only these stay.
const FILTER_CALLBACKS: [&str; 11] = [
    "memory_allocate",
    "context_create",
    "vm_start",
    "configure",
    "tick",
    "queue_ready",
    "http_call_response",
    "request_headers",
    "response_headers",
    "response_trailers",
    "delete",
];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // For the test in `src/assets.rs`.
    println!("cargo::rustc-env=BUILD_SCRIPT={}", env::current_exe()?.display());

    let filter = module("filter", &out)?;
    unless_unchanged(&filter, &out.join("filter.stamp"), || {
        trim_filter(&filter, &out.join("filter.wasm"))
    })?;

    let dashboard = module("dashboard", &out)?;
    let (bound, bound_gzip) = (out.join("bound"), out.join("bound-gzip"));
    unless_unchanged(&dashboard, &out.join("dashboard.stamp"), || {
        bind_dashboard(&dashboard, &bound)?;
        gzip_folder(&bound, &bound_gzip)
    })?;

    let (statics, static_gzip) = (Path::new("../dashboard/static"), out.join("static-gzip"));
    watch(statics);
    gzip_folder(statics, &static_gzip)?;

    let mut list = String::from("&[\n");
    for folder in [bound_gzip, static_gzip] {
        for name in files_under(&folder)? {
            writeln!(list, "({name:?}, include_bytes!({:?})),", folder.join(&name))?;
        }
    }
    Ok(fs::write(out.join("dashboard_files.rs"), list + "]")?)
}

/// The compiled module of the crate in the folder `part`, whose profile has the same name.
fn module(part: &str, out: &Path) -> Result<PathBuf> {
    let variable = format!("PENSTOCK_{}", part.to_uppercase());
    println!("cargo::rerun-if-env-changed={variable}");
    if let Some(path) = env::var_os(&variable).map(PathBuf::from) {
        ensure!(path.is_file(), "{variable} names {}, which is not a file", path.display());
        watch(&path);
        return Ok(path);
    }
    for source in [part, "engine", "protocol", "envoy/snippet.yaml", "Cargo.toml", "Cargo.lock"] {
        watch(&Path::new("..").join(source));
    }
    require_wasm_target()?;
    let target_dir = out.join("target");
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--target", WASM_TARGET, "--profile", part])
        .args(["--package", &format!("penstock-{part}"), "--target-dir"])
        .arg(&target_dir)
        // These are meant for the outer build: the host's flags, and clippy.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    ensure!(status.success(), "the {part} did not compile");
    Ok(target_dir.join(WASM_TARGET).join(part).join(format!("penstock_{part}.wasm")))
}

fn require_wasm_target() -> Result<()> {
    let rustc = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", WASM_TARGET])
        .output()?;
    if !Path::new(String::from_utf8(rustc.stdout)?.trim()).is_dir() {
        // Cargo shows this line alone, and fails. An error would come under all of this script's output.
        println!(
            "cargo::error=Rust's WebAssembly target is missing. Run: rustup target add {WASM_TARGET}"
        );
        process::exit(0);
    }
    Ok(())
}

fn trim_filter(input: &Path, output: &Path) -> Result<()> {
    let mut module = walrus::Module::from_file(input)?;
    let is_unused = |name: &str| {
        name.strip_prefix("proxy_on_").is_some_and(|event| !FILTER_CALLBACKS.contains(&event))
    };
    let unused: Vec<_> = module.exports.iter().filter(|export| is_unused(&export.name)).collect();
    for id in unused.into_iter().map(walrus::Export::id).collect::<Vec<_>>() {
        module.exports.delete(id);
    }
    walrus::passes::gc::run(&mut module);
    module.emit_wasm_file(output)
}

fn bind_dashboard(input: &Path, folder: &Path) -> Result<()> {
    empty(folder)?;
    Bindgen::new()
        .input_path(input)
        .out_name("dashboard")
        .web(true)?
        .typescript(false)
        .omit_default_module_path(false)
        .remove_producers_section(true)
        .generate(folder)
}

fn gzip_folder(from: &Path, to: &Path) -> Result<()> {
    let is_release = env::var("PROFILE")? == "release";
    let level = if is_release { Compression::best() } else { Compression::fast() };
    empty(to)?;
    for name in files_under(from)? {
        let path = to.join(&name);
        fs::create_dir_all(path.parent().unwrap_or(to))?;
        let mut gzip = GzEncoder::new(File::create(path)?, level);
        io::copy(&mut File::open(from.join(&name))?, &mut gzip)?;
        gzip.finish()?;
    }
    Ok(())
}

/// Relative names, with `/` between folders, sorted so that builds are repeatable.
fn files_under(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.path().is_dir() {
            names.extend(files_under(&entry.path())?.iter().map(|inner| format!("{name}/{inner}")));
        } else {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

/// Cargo runs this script again when any input changes, and most of the work needs only one.
fn unless_unchanged(input: &Path, stamp: &Path, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let modified = |path: &Path| fs::metadata(path)?.modified();
    let state = format!("{input:?} {:?} {:?}", modified(input)?, modified(&env::current_exe()?)?);
    if fs::read_to_string(stamp).is_ok_and(|last| last == state) {
        return Ok(());
    }
    fs::write(stamp, "")?;
    work().with_context(|| format!("cannot embed {}", input.display()))?;
    Ok(fs::write(stamp, state)?)
}

fn empty(folder: &Path) -> io::Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}
