//! Made-up visitors. Their addresses are from the ranges kept for documentation, and reach Envoy
//! in `X-Forwarded-For`, as if through a load balancer.

use std::{
    f64::consts::TAU,
    net::SocketAddr,
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::future::join_all;
use reqwest::{Client, Method, RequestBuilder};
use tokio::time::sleep_until;

/// Visitors who behave alike.
struct Crowd {
    /// Requests a second from all of them, on average.
    rate: f64,
    /// The rate rises and falls by this share, over `tide_seconds`.
    swing: f64,
    tide_seconds: f64,
    network: &'static str,
    hosts: RangeInclusive<u8>,
    method: Method,
    paths: &'static [&'static str],
    api_keys: &'static [&'static str],
}

const SHOPPERS: Crowd = Crowd {
    rate: 45.0,
    swing: 0.3,
    tide_seconds: 200.0,
    network: "198.51.100",
    hosts: 1..=200,
    method: Method::GET,
    paths: &["/", "/products", "/products/17", "/products/42", "/cart"],
    api_keys: &[],
};

const API_USERS: Crowd = Crowd {
    rate: 12.0,
    tide_seconds: 130.0,
    network: "192.0.2",
    hosts: 10..=29,
    paths: &["/api/orders", "/api/products", "/api/stock"],
    api_keys: &["demo-shop-91c4", "demo-mobile-2b8e", "demo-reports-c05d", "demo-billing-66e1"],
    ..SHOPPERS
};

const CROWDS: [Crowd; 8] = [
    SHOPPERS,
    Crowd { rate: 14.0, hosts: 1..=16, paths: &["/search?q=boots", "/search?q=tent"], ..SHOPPERS },
    Crowd { rate: 1.0, method: Method::POST, paths: &["/login"], ..SHOPPERS },
    Crowd { rate: 45.0, swing: 0.1, method: Method::POST, paths: &["/checkout"], ..SHOPPERS },
    API_USERS,
    // A partner, whose override covers its higher rate.
    Crowd { rate: 15.0, hosts: 40..=47, api_keys: &["demo-partner-7f3a"], ..API_USERS },
    // A customer whose job outruns its plan now and then.
    Crowd { rate: 5.0, swing: 0.8, hosts: 60..=61, api_keys: &["demo-sync-job-d417"], ..API_USERS },
    // The abusive client: a scraper.
    Crowd {
        rate: 55.0,
        swing: 0.6,
        tide_seconds: 70.0,
        network: "203.0.113",
        hosts: 66..=66,
        ..SHOPPERS
    },
];

/// Sends until it is dropped.
pub async fn send(proxies: &[SocketAddr]) -> Result<()> {
    let client = Client::builder().no_proxy().timeout(Duration::from_secs(3)).build()?;
    join_all(CROWDS.iter().map(|crowd| crowd.visit(&client, proxies))).await;
    Ok(())
}

impl Crowd {
    /// Arrivals are random and independent: nobody waits for another's answer.
    async fn visit(&self, client: &Client, proxies: &[SocketAddr]) {
        let start = Instant::now();
        let mut next = start;
        loop {
            let tide = (TAU * start.elapsed().as_secs_f64() / self.tide_seconds).sin();
            let gap = -(1.0 - fastrand::f64()).ln() / (self.rate * (1.0 + self.swing * tide));
            // After a pause, such as a laptop's sleep, it carries on and does not catch up.
            next = (next + Duration::from_secs_f64(gap)).max(Instant::now());
            sleep_until(next.into()).await;
            let request = self.request(client, proxies[fastrand::usize(..proxies.len())]);
            tokio::spawn(async { request.send().await?.bytes().await });
        }
    }

    fn request(&self, client: &Client, proxy: SocketAddr) -> RequestBuilder {
        let path = fastrand::choice(self.paths).unwrap_or(&"/");
        let address = format!("{}.{}", self.network, fastrand::u8(self.hosts.clone()));
        let request = client.request(self.method.clone(), format!("http://{proxy}{path}"));
        let request = request.header("x-forwarded-for", address);
        match fastrand::choice(self.api_keys) {
            Some(key) => request.header("x-api-key", *key),
            None => request,
        }
    }
}
