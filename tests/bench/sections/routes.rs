//! Each route of the admin API and each command, on usual and on large rule files.

use std::{fs, process::Stdio, time::Instant};

use anyhow::{Result, ensure};
use penstock_tests::{ADMIN_TOKEN, Server, client, output_of};
use reqwest::RequestBuilder;
use tempfile::TempDir;

use crate::{
    Options,
    report::Report,
    rules::Rules,
    simulated::SimulatedProxies,
    stats::{figure, median},
};

const PROXIES: usize = 4;

/// A method, a path and a body, in which `{n}` is the round and `{file}` a changed rule file.
const ROUTES: &[&str] = &[
    "GET /session",
    "GET /rules",
    "PUT /rules?dry_run=true {file}",
    "PUT /rules {file}",
    "GET /rules/rule",
    r#"PUT /rules/spare{n} {"limit":"1/s","scope":"fleet"}"#,
    "POST /rules/spare{n}/take {}",
    r#"PATCH /rules/rule {"limit":"6{n}/hour"}"#,
    "DELETE /rules/spare{n}",
    "GET /history",
    "GET /history/2",
    "POST /history/{n}/rollback",
    r#"POST /explain {"path":"/"}"#,
    "GET /series",
    "GET /activity",
    "GET /keys",
    r#"POST /keys/lookup {"rule":"rule","key":["k{n}"]}"#,
    r#"POST /keys/reset {"rule":"rule","key":["k{n}"]}"#,
    r#"POST /keys/ban {"rule":"rule","key":["k{n}"],"duration_ms":600000}"#,
    "GET /bans",
    r#"POST /keys/unban {"rule":"rule","key":["k{n}"]}"#,
    "GET /proxies",
    "GET /adaptive",
    "GET /adaptive/series?rule=rule",
    r#"PUT /loads/hosts {"cpu":0.5}"#,
    "GET /loads",
    r#"POST /tokens {"name":"t{n}","role":"viewer"}"#,
    "GET /tokens",
    "DELETE /tokens/t{n}",
    "GET /audit",
    "GET /backup",
    "GET /metrics",
];

const COMMANDS: &[&str] = &[
    "check {n}.yaml",
    "explain -f {n}.yaml /",
    "explain /",
    "envoy-config --rules {n}.yaml",
    "apply {n}.yaml --force --dry-run",
    "apply {n}.yaml --force",
    "export",
    "history",
    "rollback",
    "status",
    "top",
    "lookup rule k{n}",
    "reset rule k{n}",
    "ban rule k{n}",
    "bans",
    "unban rule k{n}",
    "token create t{n} --role viewer",
    "token list",
    "token revoke t{n}",
    "audit",
    "backup {n}.db",
    "filter --out {n}.wasm",
    "schema",
];

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let inputs = [Rules::for_hosts(50), Rules::for_hosts(4_990), Rules::overrides_by_key()];
    let routes = ROUTES.iter().map(|route| route.split(' ').take(2).collect::<Vec<_>>().join(" "));
    let commands = COMMANDS.iter().map(|line| format!("penstock {line}"));
    let name = |row: String| vec![format!("`{}`", row.replace("{n}", "N"))];
    let mut lines: Vec<_> = routes.chain(commands).map(name).collect();
    for rules in inputs {
        let mut trial = Trial::start(rules, options.rounds.unwrap_or(3)).await?;
        for (row, line) in ROUTES.iter().chain(COMMANDS).zip(&mut lines) {
            if options.wants(&line[0]) {
                line.push(figure(trial.time(row).await?));
            }
        }
        ensure!(trial.proxies.all_running(), "the server failed a proxy's call");
    }
    lines.retain(|line| line.len() > 1);
    report.note(format!(
        "Median milliseconds, with {PROXIES} simulated proxies that have traffic on every rule. \
         Each call starts once they have confirmed the last edit. \
         Rule files are sent as YAML. A command's time includes starting it."
    ));
    report.table(&["", "50 rules", "4,990 rules", "100,000 overrides"], lines);
    Ok(())
}

struct Trial {
    proxies: SimulatedProxies,
    server: Server,
    /// Holds `1.yaml` and so on: one rule file for each round.
    folder: TempDir,
    rounds: u32,
}

impl Trial {
    async fn start(rules: Rules, rounds: u32) -> Result<Self> {
        let (server, folder) = (Server::start().await, TempDir::new()?);
        server.save_rules(&rules.file("rule").to_string()).await;
        let yaml = output_of(server.cli().arg("export"));
        for round in 1..=rounds {
            let changed = yaml.replacen("limit: 60/", &format!("limit: 7{round}/"), 1);
            ensure!(changed != yaml, "the file has no limit to change");
            fs::write(folder.path().join(format!("{round}.yaml")), changed)?;
        }
        let proxies = SimulatedProxies::start(&server, PROXIES, rules.names("rule")).await;
        Ok(Self { proxies, server, folder, rounds })
    }

    async fn time(&self, row: &str) -> Result<f64> {
        let mut times = Vec::new();
        for round in 1..=self.rounds {
            // The proxies run in this process, which would be busy reading the last edit's rules.
            self.server.wait_for_proxies(PROXIES).await;
            let row = row.replace("{n}", &round.to_string());
            times.push(match row.starts_with(char::is_uppercase) {
                true => time_request(self.request(&row, round)?).await?,
                false => self.time_command(&row)?,
            });
        }
        Ok(median(&times))
    }

    fn request(&self, row: &str, round: u32) -> Result<RequestBuilder> {
        let mut parts = row.splitn(3, ' ');
        let [method, path, body] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let request = match path {
            "/metrics" => client().get(self.server.url(path)).bearer_auth(ADMIN_TOKEN),
            _ => self.server.api(method.parse()?, path),
        };
        // A rule that is new cannot match a revision.
        let request =
            if path.contains("spare") { request } else { request.header("if-match", "*") };
        Ok(match body {
            "{file}" => request.body(fs::read(self.folder.path().join(format!("{round}.yaml")))?),
            _ => request.header("content-type", "application/json").body(body.to_owned()),
        })
    }

    fn time_command(&self, line: &str) -> Result<f64> {
        let mut command = self.server.cli();
        command.args(line.split(' ')).current_dir(&self.folder).stdout(Stdio::null());
        let started = Instant::now();
        let output = command.output()?;
        // `status` exits with 8 while a proxy has yet to confirm the last edit.
        ensure!(matches!(output.status.code(), Some(0 | 8)), "penstock {line}: {output:?}");
        Ok(started.elapsed().as_secs_f64() * 1e3)
    }
}

/// Milliseconds until the last byte of a successful reply.
pub async fn time_request(request: RequestBuilder) -> Result<f64> {
    let started = Instant::now();
    let response = request.send().await?;
    let (status, url) = (response.status(), response.url().clone());
    let body = response.bytes().await?;
    ensure!(status.is_success(), "{url}: {status} {}", String::from_utf8_lossy(&body));
    Ok(started.elapsed().as_secs_f64() * 1e3)
}
