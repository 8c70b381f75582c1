use prometheus_client::{
    metrics::{
        counter::Counter,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};

/// Each handle is shared with its clones.
#[derive(Clone)]
pub struct Metrics {
    pub asks: Counter,
    pub failed_asks: Counter,
    pub call_duration: Histogram,
    pub up: Gauge,
    pub keys: Gauge,
    pub forgotten_keys: Counter,
    pub saves: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            asks: Counter::default(),
            failed_asks: Counter::default(),
            call_duration: Histogram::new(exponential_buckets(0.000_05, 2.0, 12)),
            up: Gauge::default(),
            keys: Gauge::default(),
            forgotten_keys: Counter::default(),
            saves: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn register(&self, registry: &mut Registry) {
        let Self { asks, failed_asks, call_duration, up, keys, forgotten_keys, saves } =
            self.clone();
        let registry = registry.sub_registry_with_prefix("penstock_quota_store");
        registry.register("asks", "Steps on fleet buckets that were asked for", asks);
        registry.register("failed_asks", "Steps that the store could not answer", failed_asks);
        registry.register_with_unit(
            "call_duration",
            "Time in the store for each quota call",
            Unit::Seconds,
            call_duration,
        );
        registry.register(
            "up",
            "1 while every Redis primary answers, or while the embedded store can save",
            up,
        );
        registry.register("saves", "Times that the embedded store's file was made current", saves);
        registry.register("keys", "Buckets in the embedded store", keys);
        registry.register(
            "forgotten_keys",
            "Live buckets that the embedded store gave up for lack of room",
            forgotten_keys,
        );
    }
}
