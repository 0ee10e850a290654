//! Data in as little memory as it takes. A run keeps every value, and a hash table for each small map would be most of that.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectExt};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

/// A map of more than this many is worth a hash table.
const MOST_FIELDS: usize = 24;

/// Parts whose number is not known yet. A few stay on the stack, and then move to a block of just their size.
pub type Gathered<T> = smallvec::SmallVec<[T; 8]>;

fn exact<T>(parts: Gathered<T>) -> Vec<T> {
    let mut exact = Vec::with_capacity(parts.len());
    exact.extend(parts);
    exact
}

/// A map that is searched in order.
#[derive(Debug)]
struct Fields(Box<[(Value, Value)]>);

impl Object for Fields {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.0.iter().find(|(known, _)| known.as_str() == Some(key)).map(|(_, value)| value.clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.mapped_rev_key_value_enumerator(|fields| Box::new(fields.0.iter().cloned()))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.0.len())
    }
}

/// A map whose keys are text. Of two equal keys, the later gives the value.
pub fn map(fields: Gathered<(Value, Value)>) -> Value {
    let is_repeated = |place: usize| fields[..place].iter().any(|(key, _)| key.as_str() == fields[place].0.as_str());
    if fields.len() > MOST_FIELDS || (0..fields.len()).any(is_repeated) {
        return Value::from_pairs(fields);
    }
    Value::from_object(Fields(exact(fields).into()))
}

/// A value, read from JSON.
pub struct Compact(pub Value);

impl<'de> Deserialize<'de> for Compact {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read(deserializer).map(Self)
    }
}

pub fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    deserializer.deserialize_any(Reader)
}

struct Reader;

macro_rules! scalars {
    ($($visit:ident $kind:ty),*) => {$(
        fn $visit<E>(self, scalar: $kind) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Reader {
    type Value = Value;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("JSON")
    }

    scalars!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64, visit_str &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(().into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Gathered::new();
        while let Some(Compact(item)) = list.next_element()? {
            items.push(item);
        }
        Ok(exact(items).into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Gathered::new();
        while let Some((Compact(key), Compact(value))) = entries.next_entry()? {
            fields.push((key, value));
        }
        Ok(map(fields))
    }
}
