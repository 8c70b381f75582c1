//! Penstock's rules for one row.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

/// The last rule is one that every request of the row matches.
pub struct Rules {
    rules: Vec<Value>,
    headers: &'static str,
    /// With a store, the rules come from a server that the filter reports to.
    pub store: Option<Store>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Embedded,
    Redis,
}

/// By default a token bucket for each API key. It refills slowly, so that every key stays live.
pub fn rule(mut fields: Value) -> Value {
    if fields["key"].is_null() {
        fields["key"] = json!("header:x-api-key");
    }
    if fields["limit"].is_null() {
        fields["limit"] = json!("60/hour");
        fields["burst"] = json!(5_000_000);
    }
    fields
}

impl Rules {
    pub fn one(fields: Value) -> Self {
        Self::many([rule(fields)])
    }

    pub fn many(rules: impl IntoIterator<Item = Value>) -> Self {
        Self { rules: rules.into_iter().collect(), headers: "none", store: None }
    }

    pub fn for_hosts(count: usize) -> Self {
        let others = (1..count).map(|index| format!("t{index}.example.com"));
        let hosts = others.chain(["api.example.com".to_owned()]);
        Self::many(hosts.map(|host| rule(json!({"match": {"hosts": host}}))))
    }

    /// The default traffic's keys are among them.
    pub fn overrides_by_key() -> Self {
        let key = |index| format!("pk_7f3a9c1d5e8b4a20_{}.{}", index / 256, index % 256);
        Self::overrides(|index| json!({"key": key(index)}))
    }

    pub fn overrides_by_range() -> Self {
        let start = |index| Ipv4Addr::from(Ipv4Addr::new(10, 0, 0, 0).to_bits() + index * 16);
        Self::overrides(|index| json!({"match": {"ips": format!("{}/28", start(index))}}))
    }

    pub fn headers(self, headers: &'static str) -> Self {
        Self { headers, ..self }
    }

    pub fn managed(self) -> Self {
        self.on(Store::Embedded)
    }

    pub fn on(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// The names in [`Self::file`].
    pub fn names(&self, name: &str) -> Vec<String> {
        let others = (1..self.rules.len()).rev().map(|from_end| format!("{name}-{from_end}"));
        others.chain([name.to_owned()]).collect()
    }

    /// A rule file in which the last rule has this name.
    pub fn file(&self, name: &str) -> Value {
        let mut rules = self.rules.clone();
        for (rule, name) in rules.iter_mut().zip(self.names(name)) {
            rule["name"] = json!(name);
        }
        json!({"settings": {"headers": self.headers}, "rules": rules})
    }

    fn overrides(selector: impl Fn(u32) -> Value) -> Self {
        let overrides = (0..100_000).map(|index| {
            let mut entry = selector(index);
            entry["limit"] = json!(format!("{}/hour", 1_000 + index % 50));
            entry
        });
        Self::one(json!({"overrides": overrides.collect::<Value>()}))
    }
}
