//! Reads serde types from a document, the way people write them: one bare value for a list, any
//! scalar for text, and any case or separator in the name of a field or a choice.

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error as _, Expected, MapAccess, SeqAccess,
    Unexpected, Visitor, value::StrDeserializer,
};

use super::{
    Kind, Node,
    error::{Error, Fault},
    node::{Children, Fields, same_word},
};
use crate::{
    config::FilterConfig,
    rules::{Override, Problem, Rule, RuleFile, parse_count, quoted},
};

impl<'a> Node<'a> {
    // These four are not generic, so that their code is made in this crate, which the filter
    // builds for size.

    #[inline(never)]
    pub fn read_file(self) -> Result<RuleFile, Problem> {
        self.read("")
    }

    #[inline(never)]
    pub fn read_config(self) -> Result<FilterConfig, Problem> {
        self.read("")
    }

    #[inline(never)]
    pub fn read_rule(self, path: &str) -> Result<Rule, Problem> {
        self.read(path)
    }

    #[inline(never)]
    pub fn read_overrides(self) -> Result<Vec<Override>, Problem> {
        self.read("")
    }

    /// Reads the value that stands at `path`.
    pub fn read<T: DeserializeOwned>(self, path: &str) -> Result<T, Problem> {
        T::deserialize(self).map_err(|error| {
            let Fault { message, path: inner, offset } = *error.within(path, self).0;
            let problem = Problem::new(inner.trim_start_matches('.'), message);
            self.document.placed(problem, offset.unwrap_or_default())
        })
    }

    fn scalar(self, expected: &str) -> Result<&'a str, Error> {
        match self.text() {
            Some(text) if self.kind() != Kind::Null => Ok(text),
            _ => Err(self.mismatch(&expected)),
        }
    }

    fn mismatch(self, expected: &dyn Expected) -> Error {
        let found = match self.kind() {
            Kind::Null => return Error::custom("has no value: write one, or remove it"),
            Kind::List => "a list".to_owned(),
            Kind::Map => "a mapping".to_owned(),
            _ => quoted(self.text().unwrap_or_default()),
        };
        Error::invalid_type(Unexpected::Other(&found), expected)
    }

    fn entries(self, names: &'static [&'static str]) -> Result<Entries<'a>, Error> {
        if self.kind() != Kind::Map {
            return Err(self.mismatch(&"a mapping of `name: value`"));
        }
        Ok(Entries { fields: self.fields(), names, seen: 0, current: None })
    }

    fn choice(self, choices: &'static [&'static str]) -> Result<&'static str, Error> {
        let typed = self.scalar("one word")?.trim();
        // Tools that turn YAML 1.1 into JSON, kubectl among them, make `false` of `off`.
        let word = if typed == "false" { "off" } else { typed };
        let choice = choices.iter().find(|choice| same_word(choice, word));
        choice.copied().ok_or_else(|| Error::unknown_variant(typed, choices))
    }

    fn whole_number<T: TryFrom<u64>>(self) -> Result<T, Error> {
        let number = parse_count(self.scalar("a whole number")?).map_err(Error::custom)?;
        number.try_into().map_err(|_| Error::custom(format_args!("{number} is too large")))
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.whole_number()?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.kind() {
            Kind::Map => visitor.visit_map(self.entries(&[])?),
            Kind::List => visitor.visit_seq(Items::of(self)?),
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.scalar("text")?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.scalar("`true` or `false`")?.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => visitor.visit_bool(true),
            "false" | "no" | "off" => visitor.visit_bool(false),
            _ => Err(self.mismatch(&"`true` or `false`")),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.scalar("a number")?.trim().parse() {
            Ok(number) if f64::is_finite(number) => visitor.visit_f64(number),
            _ => Err(self.mismatch(&"a number, such as `0.8`")),
        }
    }

    whole_numbers!(
        deserialize_u8 visit_u8, deserialize_u16 visit_u16,
        deserialize_u32 visit_u32, deserialize_u64 visit_u64
    );

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.kind() == Kind::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Items::of(self)?)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self.entries(&[])?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_map(self.entries(names)?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(StrDeserializer::new(self.choice(choices)?))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
        ignored_any
    }
}

struct Items<'a> {
    rest: Children<'a>,
    index: usize,
}

impl<'a> Items<'a> {
    fn of(node: Node<'a>) -> Result<Self, Error> {
        match node.kind() {
            Kind::Null => Err(Error::custom("has no value: write its entries, or `[]` for none")),
            _ => Ok(Self { rest: node.items(), index: 0 }),
        }
    }
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(item) = self.rest.next() else { return Ok(None) };
        self.index += 1;
        seed.deserialize(item).map(Some).map_err(|error| error.in_item(self.index - 1, item))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.clone().count())
    }
}

struct Entries<'a> {
    fields: Fields<'a>,
    /// A struct's fields. Empty for a mapping with names of the user's choosing.
    names: &'static [&'static str],
    /// A bit for each of `names` that has been read.
    seen: u64,
    current: Option<(&'a str, Node<'a>, Node<'a>)>,
}

impl<'a> Entries<'a> {
    fn advance(&mut self) -> Result<Option<(&'a str, Node<'a>)>, Error> {
        let Some((key, value)) = self.fields.next() else { return Ok(None) };
        let mut name = key.text().ok_or_else(|| key.mismatch(&"a name").within("", key))?;
        let position = (self.names.iter().position(|known| *known == name))
            .or_else(|| self.names.iter().position(|known| same_word(known, name)));
        if let Some(position) = position {
            name = self.names.get(position).unwrap_or(&name);
            let bit = 1_u64.checked_shl(position as u32).unwrap_or(0);
            if self.seen & bit != 0 {
                let message = "stands twice: keep one (each entry of a list starts with `- `)";
                return Err(Error::custom(message).in_field(name, key));
            }
            self.seen |= bit;
        }
        self.current = Some((name, key, value));
        Ok(Some((name, key)))
    }
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((name, key)) = self.advance()? else { return Ok(None) };
        let read = seed.deserialize(StrDeserializer::<Error>::new(name));
        read.map(Some).map_err(|error| error.in_field(name, key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (name, key, value) = self.current.ok_or_else(|| Error::custom("has no name"))?;
        seed.deserialize(value).map_err(|error| error.in_field(name, key))
    }
}
