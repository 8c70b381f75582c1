use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::{CostSource, parse_count};

/// Written `5`, or `{from: header:NAME, default: 1}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cost {
    Fixed(u64),
    Read { from: CostSource, default: u64 },
}

impl Default for Cost {
    fn default() -> Self {
        Self::Fixed(1)
    }
}

/// A cost that is read from the request or its response.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct ReadCost {
    /// `header:NAME`, `response_header:NAME` or `trailer:NAME`.
    #[cfg_attr(feature = "schema", schema(value_type = String))]
    from: CostSource,
    /// The cost where the source is missing, and until a response gives it. Default: 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    default: Option<u64>,
}

impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.clone() {
            Self::Fixed(cost) => serializer.serialize_u64(cost),
            Self::Read { from, default } => {
                ReadCost { from, default: (default != 1).then_some(default) }.serialize(serializer)
            }
        }
    }
}

impl<'de> Deserialize<'de> for Cost {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(CostVisitor)
    }
}

struct CostVisitor;

impl<'de> Visitor<'de> for CostVisitor {
    type Value = Cost;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number, or `{from: header:NAME, default: 1}`")
    }

    fn visit_u64<E: de::Error>(self, cost: u64) -> Result<Cost, E> {
        Ok(Cost::Fixed(cost))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Cost, E> {
        if text.contains(':') {
            return Ok(Cost::Read { from: text.parse().map_err(E::custom)?, default: 1 });
        }
        parse_count(text).map(Cost::Fixed).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Cost, A::Error> {
        let ReadCost { from, default } = ReadCost::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Cost::Read { from, default: default.unwrap_or(1) })
    }
}
