//! An Envoy's configuration: what `penstock envoy-config` writes, with a test's changes.

use std::{net::SocketAddr, sync::LazyLock};

use serde_json::{Value, json};

use super::Envoy;
use crate::{Certificate, PROXY_TOKEN, Port, Server, Upstream, filter_module, output_of, penstock};

const MANAGER: &str = "/filter_chains/0/filters/0/typed_config";

static SHIPPED: LazyLock<Value> = LazyLock::new(|| {
    let mut command = penstock();
    command.args(["envoy-config", "--mode", "standalone", "--filter"]).arg(filter_module());
    serde_saphyr::from_str(&output_of(&mut command)).expect("YAML")
});

/// Methods that concern a listener change the one added last.
pub struct EnvoySetup {
    pub(super) bootstrap: Value,
    pub(super) listeners: Vec<Listener>,
    pub(super) upstream: Upstream,
    pub(super) workers: usize,
    pub(super) args: Vec<String>,
    pub(super) is_reloadable: bool,
    pub(super) is_hot_restartable: bool,
    pub(super) proxy_token: Option<String>,
    /// The `admin` block of every listener's filter.
    admin: Option<Value>,
}

pub(super) struct Listener {
    pub port: Port,
    pub filter_config: Option<String>,
    json: Value,
}

impl EnvoySetup {
    pub(super) fn new() -> Self {
        let upstream = Upstream::start();
        let address = upstream.address();
        let mut bootstrap = SHIPPED.clone();
        bootstrap["static_resources"]["listeners"] = json!([]);
        let setup = Self {
            bootstrap,
            listeners: Vec::new(),
            upstream,
            workers: 1,
            args: Vec::new(),
            is_reloadable: false,
            is_hot_restartable: false,
            proxy_token: None,
            admin: None,
        };
        setup.upstream(address)
    }

    pub async fn start(self) -> Envoy {
        let mut envoy = Envoy::spawn(self);
        envoy.wait_until_ready().await;
        envoy
    }

    /// For a configuration that must fail to load. Returns Envoy's log.
    pub async fn rejection(self) -> String {
        let mut envoy = Envoy::spawn(self);
        assert!(!envoy.process.wait().await.success());
        envoy.process.log()
    }

    /// Connections are dealt evenly to the workers. The default is one worker.
    pub fn workers(mut self, workers: usize) -> Self {
        self.workers = workers;
        self
    }

    /// More arguments for `envoy`.
    pub fn args<'a>(mut self, args: impl IntoIterator<Item = &'a str>) -> Self {
        self.args.extend(args.into_iter().map(str::to_owned));
        self
    }

    /// Puts it in Envoy's own environment, as `PENSTOCK_PROXY_TOKEN`.
    pub fn proxy_token(mut self, token: &str) -> Self {
        self.proxy_token = Some(token.to_owned());
        self
    }

    /// Serves listeners from a watched file, which [`Envoy::reconfigure`] needs.
    pub fn reloadable(mut self) -> Self {
        self.is_reloadable = true;
        self
    }

    /// Allows [`Envoy::hot_restart`].
    pub fn hot_restartable(mut self) -> Self {
        self.is_hot_restartable = true;
        self
    }

    pub fn server(self, server: &Server) -> Self {
        self.server_at(server.address())
    }

    /// Links every filter to a server. Quota calls get 10 s, so that a busy machine is no outage.
    pub fn server_at(self, address: SocketAddr) -> Self {
        self.cluster(cluster("penstock", address))
            .admin(json!({"cluster": "penstock", "token": PROXY_TOKEN, "quota_timeout": "10s"}))
    }

    /// Sets fields of the filters' `admin` block. Call it after [`Self::server`].
    pub fn admin(mut self, fields: Value) -> Self {
        for (name, value) in fields.as_object().expect("an object") {
            self.admin.get_or_insert_default()[name] = value.clone();
        }
        self
    }

    /// Proxies to this address instead of the Envoy's own [`Upstream`].
    pub fn upstream(self, address: SocketAddr) -> Self {
        self.cluster(cluster("upstream", address))
    }

    /// Speaks HTTP/2 to the upstream, as trailers and gRPC need.
    pub fn http2_upstream(mut self) -> Self {
        const OPTIONS: &str = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
        named(self.clusters(), "upstream")["typed_extension_protocol_options"] = json!({OPTIONS: {
            "@type": format!("type.googleapis.com/{OPTIONS}"),
            "explicit_http_config": {"http2_protocol_options": {}},
        }});
        self
    }

    /// Adds a [`cluster`], or replaces the one of the same name.
    pub fn cluster(mut self, cluster: Value) -> Self {
        self.clusters().retain(|other| other["name"] != cluster["name"]);
        self.clusters().push(cluster);
        self
    }

    /// Changes anything in the bootstrap. Listeners pushed here stand beside those of the setup.
    pub fn edit_bootstrap(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.bootstrap);
        self
    }

    /// Adds a listener with a filter of its own.
    pub fn listener(mut self, filter_config: &str) -> Self {
        let port = Port::reserve();
        let mut json = SHIPPED["static_resources"]["listeners"][0].clone();
        json["name"] = format!("listener-{}", self.listeners.len()).into();
        json["address"] = socket(port.address());
        json["connection_balance_config"] = json!({"exact_balance": {}});
        self.listeners.push(Listener { port, filter_config: Some(filter_config.to_owned()), json });
        self
    }

    pub(super) fn listener_without_filter(self) -> Self {
        let mut setup = self.listener("").edit_manager(|manager| {
            list(&mut manager["http_filters"]).retain(|filter| filter["name"] != "penstock");
        });
        setup.listeners.last_mut().expect("a listener").filter_config = None;
        setup
    }

    /// Adds an HTTP filter between CORS and Penstock, where jwt_authn belongs.
    pub fn before(self, filter: Value) -> Self {
        self.insert_filter("penstock", filter)
    }

    /// Adds an HTTP filter between Penstock and the router.
    pub fn after(self, filter: Value) -> Self {
        self.insert_filter("envoy.filters.http.router", filter)
    }

    /// Gives the CORS filter a policy that allows this origin.
    pub fn cors(self, origin: &str) -> Self {
        let policy = json!({"envoy.filters.http.cors": {
            "@type": "type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy",
            "allow_origin_string_match": [{"exact": origin}],
            "allow_methods": "GET, POST",
        }});
        self.edit_manager(|manager| virtual_host(manager)["typed_per_filter_config"] = policy)
    }

    /// Adds a named route to the upstream, ahead of the others.
    pub fn route(self, name: &str, prefix: &str) -> Self {
        let route =
            json!({"name": name, "match": {"prefix": prefix}, "route": {"cluster": "upstream"}});
        self.edit_manager(|manager| list(&mut virtual_host(manager)["routes"]).insert(0, route))
    }

    /// With one hop, a test picks its client address by sending `x-forwarded-for`.
    pub fn trusted_hops(self, hops: u32) -> Self {
        self.edit_manager(|manager| manager["xff_num_trusted_hops"] = hops.into())
    }

    /// Serves TLS, and requires one of the `clients` certificates if any are given.
    pub fn tls(self, server: &Certificate, clients: &[&Certificate]) -> Self {
        let mut context = json!({
            "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext",
            "require_client_certificate": !clients.is_empty(),
            "common_tls_context": {"tls_certificates": [{
                "certificate_chain": {"inline_string": server.pem()},
                "private_key": {"inline_string": server.key_pem()},
            }]},
        });
        if !clients.is_empty() {
            let trusted: String = clients.iter().map(|client| client.pem()).collect();
            context["common_tls_context"]["validation_context"] =
                json!({"trusted_ca": {"inline_string": trusted}});
        }
        let socket = json!({"name": "envoy.transport_sockets.tls", "typed_config": context});
        self.edit_listener(|listener| listener["filter_chains"][0]["transport_socket"] = socket)
    }

    /// Changes the listener's `HttpConnectionManager`.
    pub fn edit_manager(self, edit: impl FnOnce(&mut Value)) -> Self {
        self.edit_listener(|listener| edit(manager(listener)))
    }

    pub fn edit_listener(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.listeners.last_mut().expect("a listener").json);
        self
    }

    pub(super) fn render_listeners(&self) -> Vec<Value> {
        let render = |listener: &Listener| {
            let Some(mut text) = listener.filter_config.clone() else {
                return listener.json.clone();
            };
            if let Some(admin) = &self.admin {
                let mut config: Value = serde_saphyr::from_str(&text).expect("YAML");
                config["admin"] = admin.clone();
                text = config.to_string();
            }
            let mut json = listener.json.clone();
            plugin(&mut json)["configuration"]["value"] = text.into();
            json
        };
        self.listeners.iter().map(render).collect()
    }

    fn insert_filter(self, ahead_of: &str, filter: Value) -> Self {
        self.edit_manager(|manager| {
            let filters = list(&mut manager["http_filters"]);
            let place = filters.iter().position(|filter| filter["name"] == ahead_of);
            filters.insert(place.expect("a shipped filter"), filter);
        })
    }

    fn clusters(&mut self) -> &mut Vec<Value> {
        list(&mut self.bootstrap["static_resources"]["clusters"])
    }
}

/// A static cluster of one address.
pub fn cluster(name: &str, address: SocketAddr) -> Value {
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": socket(address)}}]}]);
    json!({"name": name, "load_assignment": {"cluster_name": name, "endpoints": endpoints}})
}

pub(super) fn socket(address: SocketAddr) -> Value {
    json!({"socket_address": {"address": address.ip(), "port_value": address.port()}})
}

pub(super) fn list(value: &mut Value) -> &mut Vec<Value> {
    value.as_array_mut().expect("a list")
}

fn named<'a>(items: &'a mut [Value], name: &str) -> &'a mut Value {
    items.iter_mut().find(|item| item["name"] == name).expect("an item of that name")
}

fn manager(listener: &mut Value) -> &mut Value {
    listener.pointer_mut(MANAGER).expect("a connection manager")
}

fn plugin(listener: &mut Value) -> &mut Value {
    &mut named(list(&mut manager(listener)["http_filters"]), "penstock")["typed_config"]["config"]
}

fn virtual_host(manager: &mut Value) -> &mut Value {
    &mut manager["route_config"]["virtual_hosts"][0]
}
