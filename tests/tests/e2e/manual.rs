//! The commands that the README and the manual show, run as a reader would type them.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use penstock_tests::*;
use tempfile::TempDir;

/// Has the rules that the manual's commands name.
const RULES: &str = "
rules:
  - {name: login, match: {paths: /login}, key: ip, limit: 5/min}
  - {name: search, match: {paths: /search}, key: ip, limit: 100/s}
  - {name: api, match: {paths: /api}, key: 'header:x-api-key', limit: 1000/min, scope: fleet}
";

/// Envoy only checks its configuration, `make` only plans, and a failed request fails `curl`.
const STAND_INS: &str = r#"
    envoy() { command "$ENVOY" "$@" --mode validate; }
    make() { command make --dry-run --directory "$REPOSITORY" "$@"; }
    curl() { command curl --fail --noproxy '*' "$@"; }
"#;

/// Reads the arguments, and stops at `--help`.
const ONLY_PARSE: &str = r#"penstock() { command penstock "$@" --help; }"#;

/// A command with any of these never ends, or would reach outside the test. Other tests run those.
const CANNOT_RUN: [&str; 9] = [
    "penstock serve",
    "penstock demo",
    "penstock agent",
    "penstock top",
    "--url",
    "PENSTOCK_URL=",
    " /etc/",
    " /var/",
    " /backup",
];

pub fn pages() -> impl Iterator<Item = PathBuf> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension() == Some("md".as_ref()));
    docs.chain([repository().join("README.md")])
}

/// Each block runs in a terminal of its own, on other ports than a reader's and with two workers.
#[tokio::test]
async fn the_readme_leads_to_a_limited_request() {
    let (server, listener, upstream) = (Port::reserve(), Port::reserve(), Upstream::start());
    let folder = TempDir::new().unwrap();
    symlink(penstock_program(), folder.path().join("penstock")).unwrap();
    let terminal = |commands: &str| {
        let ports = format!(
            "envoy-config --server {} --listen {} --envoy-admin 127.0.0.1:0",
            server.address(),
            listener.address()
        );
        let commands = commands
            .replace("envoy-config", &ports)
            .replace("127.0.0.1:8080", &upstream.address().to_string())
            .replace("127.0.0.1:10000", &listener.address().to_string())
            .replace("envoy -c", r#""$ENVOY" --concurrency 2 --disable-hot-restart -c"#);
        let mut shell = Command::new("bash");
        shell.args(["-ec", &format!("PATH=$PWD:$PATH\n{commands}")]).current_dir(&folder);
        shell.env("PENSTOCK_LISTEN", server.address().to_string()).env("no_proxy", "*");
        Process::spawn(shell.env("PENSTOCK_URL", server.url("")).env("ENVOY", envoy_program()))
    };

    let readme = project_file("README.md");
    let section = before(readme.split_once("## Add it to your Envoy").unwrap().1, "\n## ");
    let steps: Vec<_> = blocks(section).map(|(_, text)| text).collect();
    let [serve, load, rules, try_it] = steps[..] else { panic!("{steps:#?}") };
    let mut serve = terminal(serve);
    serve.wait_for_log("Dashboard: ").await;
    let mut envoy = terminal(load);
    envoy.wait_for_log("starting workers").await;
    fs::write(folder.path().join("rules.yaml"), rules).unwrap();
    let mut try_it = terminal(try_it);
    assert!(try_it.wait().await.success());
    assert!(try_it.log().ends_with("\n200\n200\n200\n200\n200\n429\n"), "{}", try_it.log());
}

#[tokio::test]
async fn every_command_shown_works() {
    let mut failures = Vec::new();
    let mut tried = 0;
    for page in pages() {
        let commands = commands_in(&fs::read_to_string(&page).unwrap());
        if commands.is_empty() {
            continue;
        }
        let server = Server::start().await;
        // Enough history for the revisions that the manual names.
        for limit in (1..=8).rev() {
            server.save_rules(&RULES.replace("100/s", &format!("{limit}00/s"))).await;
        }
        let envoy = Envoy::with("rules: []").server(&server).start().await;
        server.wait_for_proxies(1).await;
        let folder = TempDir::new().unwrap();
        let is_standalone = commands.iter().any(|command| command.contains("standalone"));
        let rules = if is_standalone { before(RULES, "  - {name: api") } else { RULES };
        fs::write(folder.path().join("rules.yaml"), rules).unwrap();
        fs::create_dir(folder.path().join("data")).unwrap();
        fs::write(folder.path().join("data/admin.token"), ADMIN_TOKEN).unwrap();
        fs::write(folder.path().join("data/proxy.token"), PROXY_TOKEN).unwrap();
        symlink(penstock_program(), folder.path().join("penstock")).unwrap();
        for command in commands {
            tried += 1;
            let failure = run(&command, folder.path(), &server, &envoy).err();
            failures.extend(failure.map(|why| format!("{}: {command}\n{why}", page.display())));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(tried > 15, "only {tried} commands were found");
}

/// The language and the text of each code block.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap_or_default())
}

/// The `penstock`, `envoy`, `make` and `curl` commands of `sh` and `console` blocks, each cut at
/// its first pipe.
fn commands_in(page: &str) -> Vec<String> {
    let page = page.replace("\\\n", " ");
    let lines = blocks(&page).flat_map(|(language, text)| {
        text.lines().map(str::trim).filter_map(move |line| match language {
            "sh" => Some(line),
            "console" => line.strip_prefix("$ "),
            _ => None,
        })
    });
    let is_ours = |line: &&str| {
        let is_setting = |word: &&str| word.contains('=') || word.ends_with(')');
        let program = line.split_whitespace().find(|word| !is_setting(word));
        matches!(program, Some("penstock" | "envoy" | "make" | "curl"))
    };
    lines.filter(is_ours).map(|line| before(line, " | ").to_owned()).collect()
}

fn run(command: &str, folder: &Path, server: &Server, envoy: &Envoy) -> Result<(), String> {
    let mut command = before(command, " #").trim_end_matches([' ', '&']).to_owned();
    for (usual, actual) in [(8070, server.address()), (10000, envoy.address())] {
        for host in ["127.0.0.1", "localhost"] {
            command = command.replace(&format!("{host}:{usual}"), &actual.to_string());
        }
    }
    if command.starts_with("curl") {
        let ours =
            [server.address().to_string(), envoy.address().to_string(), "$PENSTOCK_URL".into()];
        if !ours.iter().any(|place| command.contains(place)) {
            return Err("use $PENSTOCK_URL, or 127.0.0.1 with a default port".into());
        }
    }
    if CANNOT_RUN.iter().any(|sign| command.contains(sign)) {
        command = format!("{ONLY_PARSE}; {}", before(&command, " >"));
    }
    let output = Command::new("bash")
        .args(["-c", &format!("PATH=$PWD:$PATH; {STAND_INS} {command}")])
        .env("ENVOY", envoy_program())
        .env("REPOSITORY", repository())
        .env("PENSTOCK_URL", server.url(""))
        .env("PENSTOCK_TOKEN", ADMIN_TOKEN)
        .env("PENSTOCK_PROXY_TOKEN", PROXY_TOKEN)
        .env("COMMIT", "A commit's subject")
        .current_dir(folder)
        .output()
        .unwrap();
    output.status.success().ok_or(String::from_utf8_lossy_owned(output.stderr))
}

fn before<'a>(text: &'a str, mark: &str) -> &'a str {
    text.split_once(mark).map_or(text, |(start, _)| start)
}
