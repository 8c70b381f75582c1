//! The containers of the Dockerfile, the Compose file and the Kubernetes manifests, as plain
//! processes with those files' commands, variables and probes.

use std::{collections::BTreeMap, env, fs, os::unix::fs::symlink, process::Command};

use penstock_tests::*;
use serde_json::Value;
use tempfile::TempDir;

const VIEWER_TOKEN: &str = "viewer-token-of-the-end-to-end-tests";

type Variables = BTreeMap<String, String>;

/// Stands for the network and the volumes: each address or path, with what it is in this test.
struct Host {
    folder: TempDir,
    places: Vec<(String, String)>,
}

impl Host {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("bin")).unwrap();
        symlink(penstock_program(), folder.path().join("bin/penstock")).unwrap();
        Self { folder, places: Vec::new() }
    }

    fn map(&mut self, place: &str, here: impl ToString) {
        self.places.retain(|(other, _)| other != place);
        self.places.push((place.to_owned(), here.to_string()));
    }

    fn mount(&mut self, volume: &str, path: &str) {
        let folder = self.folder.path().join(format!("volume-{volume}"));
        fs::create_dir_all(&folder).unwrap();
        self.map(path, folder.display());
    }

    fn translate(&self, text: &str) -> String {
        self.places.iter().fold(text.to_owned(), |text, (place, here)| text.replace(place, here))
    }

    /// In a container of our image, which has these variables besides its own.
    fn command(&self, words: &[String], variables: &Variables) -> Command {
        let image = instructions("ENV").into_iter().map(|setting| {
            let (name, value) = setting.split_once('=').unwrap();
            (name.to_owned(), self.translate(value))
        });
        let path = format!("{}/bin:{}", self.folder.path().display(), env::var("PATH").unwrap());
        let mut command = Command::new(&words[0]);
        command.args(words[1..].iter().map(|word| self.translate(word)));
        command.env_clear().env("PATH", path).envs(image).envs(variables);
        command.current_dir(self.translate(&instructions("WORKDIR")[0]));
        command
    }

    /// As `exec` does, in the server's container.
    fn exec(&self, line: &str, variables: &Variables) -> String {
        let url = self.translate("http://0.0.0.0:8070");
        let shell = ["sh", "-c", line].map(str::to_owned);
        output_of(self.command(&shell, variables).env("PENSTOCK_URL", url))
    }
}

/// The arguments of each such instruction in the Dockerfile's last stage.
fn instructions(name: &str) -> Vec<String> {
    let dockerfile = project_file("Dockerfile");
    let lines = dockerfile.rsplit("\nFROM ").next().unwrap().lines();
    lines.filter_map(|line| Some(line.strip_prefix(name)?.trim().to_owned())).collect()
}

/// The image's entry point and command, less those that a container gives itself.
fn words(entry_point: &Value, args: &Value) -> Vec<String> {
    let own_or_image = |own: &Value, name| -> Vec<String> {
        let image = || serde_json::from_str(&instructions(name)[0]).unwrap();
        serde_json::from_value(own.clone()).unwrap_or_else(|_| image())
    };
    [own_or_image(entry_point, "ENTRYPOINT"), own_or_image(args, "CMD")].concat()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

async fn wait_until_ok(process: &mut Process, url: &str) {
    let is_ok = |reply: reqwest::Response| reply.status().is_success();
    process.wait_until_ready(async |_| client().get(url).send().await.is_ok_and(is_ok)).await;
}

#[tokio::test]
async fn the_compose_file_gives_a_limited_request() {
    let services = &documents(&project_file("compose.yaml"))[0]["services"];
    let dot_env = BTreeMap::from([
        ("PENSTOCK_ADMIN_TOKEN", ADMIN_TOKEN),
        ("PENSTOCK_PROXY_TOKEN", PROXY_TOKEN),
    ]);
    let variables = |service: &str| -> Variables {
        let settings = services[service]["environment"].as_object().into_iter().flatten();
        let value = |setting| dot_env[text(setting).split(['{', ':', '}']).nth(1).unwrap()];
        settings.map(|(name, setting)| (name.clone(), value(setting).to_owned())).collect()
    };
    let start = |host: &mut Host, service: &str, more: &[&str]| {
        for volume in items(&services[service]["volumes"]) {
            let parts: Vec<_> = text(volume).split(':').collect();
            host.mount(parts[0], parts[1]);
        }
        let mut words = words(&services[service]["entrypoint"], &services[service]["command"]);
        if services[service]["image"].is_string() {
            words.splice(..2, [envoy_program().display().to_string()]);
        }
        Process::spawn(host.command(&words, &variables(service)).args(more))
    };
    let (server, listener, upstream) = (Port::reserve(), Port::reserve(), Upstream::start());
    let mut host = Host::new();
    for (service, port) in [("penstock", &server), ("envoy", &listener)] {
        let published = text(&services[service]["ports"][0]).rsplit(':').next().unwrap();
        host.map(&format!("0.0.0.0:{published}"), port.address());
        host.map(&format!("{service}:{published}"), format!("localhost:{port}"));
    }
    host.map("upstream:80", upstream.address());
    host.map("envoy-config", "envoy-config --envoy-admin 127.0.0.1:0");
    host.mount("config", "/config");

    assert!(start(&mut host, "configure", &[]).wait().await.success());
    let mut envoy = start(&mut host, "envoy", &["--concurrency", "1", "--disable-hot-restart"]);
    wait_until_ok(&mut envoy, &listener.url("/")).await;
    let mut penstock = start(&mut host, "penstock", &[]);
    wait_until_ok(&mut penstock, &server.url("/")).await;

    let apply = "echo 'rules: [{name: few, limit: 3/hour}]' | penstock apply - --wait=90s";
    host.exec(apply, &variables("penstock"));
    wait_until_equal(429, async || client().get(listener.url("/")).status().await).await;
    assert!(host.folder.path().join("volume-data/penstock.db").exists());
    assert!(penstock.terminate().await.success());
}

/// The one container of a manifest's workload, once every probe of it has passed.
struct Pod {
    process: Process,
    host: Host,
    port: Port,
    variables: Variables,
}

impl Pod {
    async fn start(manifest: &str, secrets: &BTreeMap<&str, (&str, &str)>) -> Self {
        let resources = documents(&shipped(&format!("kubernetes/{manifest}")));
        let (service, pod) =
            (&resources[0]["spec"], &resources.last().unwrap()["spec"]["template"]);
        let container = &pod["spec"]["containers"][0];
        let listening = &container["ports"][0];
        assert_eq!(container["image"], concat!("penstock:", env!("CARGO_PKG_VERSION")));
        assert_eq!(service["selector"], pod["metadata"]["labels"]);
        assert_eq!(service["ports"][0]["targetPort"], listening["name"]);

        let mut variables = Variables::new();
        for source in items(&container["envFrom"]).map(|source| &source["secretRef"]) {
            let secret = secrets.get(text(&source["name"]));
            assert!(secret.is_some() || source["optional"] == true, "{source}");
            variables.extend(secret.map(|(name, value)| (name.to_string(), value.to_string())));
        }
        for variable in items(&container["env"]) {
            let source = &variable["valueFrom"]["secretKeyRef"];
            let (key, value) = secrets[text(&source["name"])];
            assert_eq!(source["key"], key);
            variables.insert(text(&variable["name"]).to_owned(), value.to_owned());
        }

        let (mut host, port) = (Host::new(), Port::reserve());
        host.map(&format!("0.0.0.0:{}", listening["containerPort"]), port.address());
        let mount = items(&container["volumeMounts"]).find(|mount| mount["mountPath"] == "/data");
        host.mount(mount.map_or("read-only", |mount| text(&mount["name"])), "/data");
        let words = words(&container["command"], &container["args"]);
        let mut process = Process::spawn(&mut host.command(&words, &variables));
        let fields = container.as_object().unwrap().iter();
        for (_, probe) in fields.filter(|(name, _)| name.ends_with("Probe")) {
            assert_eq!(probe["httpGet"]["port"], listening["name"]);
            wait_until_ok(&mut process, &port.url(text(&probe["httpGet"]["path"]))).await;
        }
        Self { process, host, port, variables }
    }
}

#[tokio::test]
async fn the_kubernetes_pods_pass_their_probes_and_share_the_counts_in_redis() {
    let mut secrets = BTreeMap::from([
        ("penstock-admin", ("PENSTOCK_ADMIN_TOKEN", ADMIN_TOKEN)),
        ("penstock-proxy", ("PENSTOCK_PROXY_TOKEN", PROXY_TOKEN)),
    ]);
    let mut alone = Pod::start("server.yaml", &secrets).await;
    assert!(alone.host.folder.path().join("volume-data/penstock.db").exists());
    assert!(alone.process.terminate().await.success());

    let valkey = Valkey::start().await;
    let url = valkey.url();
    secrets.insert("penstock-redis", ("PENSTOCK_REDIS", &url));
    secrets.insert("penstock-viewer", ("PENSTOCK_VIEWER_TOKEN", VIEWER_TOKEN));
    let manual = project_file("docs/deploy.md");
    for (secret, (key, _)) in &secrets {
        assert!(manual.contains(&format!("generic {secret} --from-literal {key}=")), "{secret}");
    }
    let server = Pod::start("server.yaml", &secrets).await;
    let replica = Pod::start("quota.yaml", &secrets).await;
    let envoy = Envoy::with("rules: []").server_at(server.port.address());
    let envoy = envoy.cluster(cluster("replicas", replica.port.address()));
    let envoy = envoy.admin(serde_json::json!({"quota_cluster": "replicas"})).start().await;

    let exec = |line| server.host.exec(line, &server.variables);
    exec("echo 'rules: [{name: few, limit: 3/hour, scope: fleet}]' | penstock apply - --wait=90s");
    wait_until("the server to see the replica's count", async || {
        envoy.get("/").status().await;
        let state: Value = serde_json::from_str(&exec("penstock lookup few --json")).unwrap();
        state["balances"][0]["remaining"] == 0
    })
    .await;
    for pod in [&server, &replica] {
        client().get(pod.port.url("/metrics")).bearer_auth(VIEWER_TOKEN).reply().await.success();
    }
    let written = fs::read_dir(replica.host.folder.path().join("volume-read-only")).unwrap();
    assert_eq!(written.count(), 0);
}
