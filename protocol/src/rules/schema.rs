//! Schemas for the values whose written form differs from their Rust form.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{
        RefOr,
        schema::{ObjectBuilder, OneOfBuilder, Schema, SchemaType, Type},
    },
};

use super::{
    Cost, CostSource, KeyPart, Limit, Match, Override, Percent, Rule, Span, StatusRange,
    ValuePattern, cost::ReadCost,
};

macro_rules! schema {
    ($type:ty, $schema:expr) => {
        impl PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                $schema.into()
            }
        }

        impl ToSchema for $type {}
    };
}

macro_rules! one_or_many {
    ($($name:ident of $item:ident),*) => {$(
        /// A list, or one bare value.
        #[derive(Serialize, ToSchema)]
        #[serde(untagged)]
        pub enum $name {
            Many(Vec<$item>),
            One(Box<$item>),
        }
    )*};
}

one_or_many!(
    RuleList of Rule,
    MatchList of Match,
    OverrideList of Override,
    KeyPartList of KeyPart,
    StatusList of StatusRange,
    ValueList of ValuePattern,
    TextList of Text
);

#[derive(Serialize)]
pub struct Text(pub String);

#[derive(ToSchema)]
pub struct TextByName(pub BTreeMap<String, Text>);

#[derive(ToSchema)]
pub struct ValuesByName(pub BTreeMap<String, ValueList>);

const TEXT_OR_WHOLE: &[Type] = &[Type::String, Type::Integer];

schema!(
    Text,
    scalar(
        &[Type::String, Type::Number, Type::Boolean],
        "Text. A number or a boolean stands for its spelling.",
        &[]
    )
);
schema!(
    Limit,
    scalar(
        TEXT_OR_WHOLE,
        "A count per period; a bare count for `concurrency`; 0 to block; `unlimited` in an override.",
        &["100/min", "10/30s", "50000/day"]
    )
);
schema!(Span, scalar(TEXT_OR_WHOLE, "A length of time with its unit, or 0.", &["200ms", "15m"]));
schema!(Percent, scalar(&[Type::String], "A share from 0% to 100%, with the sign.", &["85%"]));
schema!(StatusRange, scalar(TEXT_OR_WHOLE, "A status or a range.", &["401", "5xx", "500-504"]));
schema!(
    KeyPart,
    scalar(
        &[Type::String],
        "ip, header:NAME, query:NAME, cookie:NAME, jwt:CLAIM, peer, path, method, host or route.",
        &["ip", "header:x-api-key", "jwt:sub"]
    )
);
schema!(
    CostSource,
    scalar(&[Type::String], "header:NAME, response_header:NAME or trailer:NAME.", &[])
);
schema!(
    Cost,
    OneOfBuilder::new()
        .item(scalar(TEXT_OR_WHOLE, "What each request takes from the limit.", &[]))
        .item(ReadCost::schema())
);
schema!(
    ValuePattern,
    OneOfBuilder::new()
        .description(Some("An exact value, `*` for any, or a regex over the whole value."))
        .item(Text::schema())
        .item(one_field("regex"))
        .item(one_field("exact"))
);

fn scalar(types: &[Type], description: &str, examples: &[&str]) -> ObjectBuilder {
    let types = match types {
        [only] => SchemaType::new(only.clone()),
        _ => types.iter().cloned().collect(),
    };
    ObjectBuilder::new()
        .schema_type(types)
        .description(Some(description))
        .examples(examples.iter().copied())
}

fn one_field(name: &str) -> ObjectBuilder {
    ObjectBuilder::new().property(name, Text::schema()).required(name).max_properties(Some(1))
}
