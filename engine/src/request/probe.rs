//! A described request, in place of Envoy's.

use penstock_protocol::explain::Probe;

use super::{Headers, Source, Values};

impl Source for Probe {
    fn headers(&self) -> Headers {
        // Envoy gives names in lower case, and values trimmed.
        let names: Vec<String> =
            self.headers.iter().map(|header| header.name.trim().to_ascii_lowercase()).collect();
        let pseudo =
            [(":method", self.method.as_str()), (":authority", &self.host), (":path", &self.path)];
        let others = names
            .iter()
            .zip(&self.headers)
            .map(|(name, header)| (name.as_str(), header.value.trim()));
        let pairs: Vec<_> = pseudo
            .into_iter()
            .chain(others)
            .map(|(name, value)| (name.as_bytes(), value.as_bytes()))
            .collect();
        Headers::from_pairs(&pairs)
    }

    fn header(&self, name: &str) -> Option<Vec<u8>> {
        self.headers().values(name).next().map(<[u8]>::to_vec)
    }

    fn address(&self) -> Option<Vec<u8>> {
        self.ip.map(|ip| ip.to_string().into_bytes())
    }

    fn route(&self) -> Option<Vec<u8>> {
        self.route.clone().map(String::into_bytes)
    }

    fn peer(&self) -> Option<Vec<u8>> {
        self.peer.clone().map(String::into_bytes)
    }

    fn claim(&self, name: &str) -> Values<'_> {
        self.jwt.get(name).into_iter().flatten().map(|value| value.as_bytes().into()).collect()
    }
}
