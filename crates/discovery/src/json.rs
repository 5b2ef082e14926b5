//! The leniency that Spark's JSON and the plugin protocol have in common.

use std::borrow::Cow;
use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};
use serde_json::Value;

use crate::Device;

/// A string, or a number.
pub(crate) fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        other => Err(Error::custom(format_args!("{other} is not an address"))),
    }
}

/// Whole or not.
pub(crate) fn percent<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u8>, D::Error> {
    Ok(Option::<f64>::deserialize(deserializer)?
        .map(|percent| percent.round().clamp(0.0, 100.0) as u8))
}

/// A list of bare addresses.
pub(crate) fn addresses<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Device>, D::Error> {
    let entries = Vec::<Value>::deserialize(list)?.into_iter();
    entries.map(|entry| address(entry).map(Device::new).map_err(Error::custom)).collect()
}

/// A list of devices, any of which may be a bare address.
pub(crate) fn devices<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Device>, D::Error> {
    let device = |entry: Value| match entry {
        Value::Object(_) => fields(entry),
        _ => address(entry).map(Device::new),
    };
    let entries = Vec::<Value>::deserialize(list)?.into_iter();
    entries.map(|entry| device(entry).map_err(Error::custom)).collect()
}

/// A table of variables, whose values may be numbers.
pub(crate) fn variables<'de, D: Deserializer<'de>>(
    table: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let text = |(name, value)| match value {
        Value::String(text) => Ok((name, text)),
        Value::Number(number) => Ok((name, number.to_string())),
        other => Err(Error::custom(format_args!("{other} is not a value for {name}"))),
    };
    BTreeMap::<String, Value>::deserialize(table)?.into_iter().map(text).collect()
}

/// An error names the field that is wrong.
pub(crate) fn fields<T: DeserializeOwned>(object: Value) -> serde_json::Result<T> {
    serde_path_to_error::deserialize(object).map_err(Error::custom)
}

/// Text however it was saved, and a warning if Spark would refuse it for that.
pub(crate) fn decode(bytes: &[u8]) -> (Cow<'_, str>, Option<&'static str>) {
    let (encoding, warning) = match (Encoding::for_bom(bytes), bytes) {
        (Some((encoding, _)), _) => {
            (encoding, Some("starts with a byte-order mark, which Spark would refuse"))
        }
        (None, [1..=127, 0, ..]) => (UTF_16LE, Some("is in UTF-16, which Spark would refuse")),
        (None, [0, 1..=127, ..]) => (UTF_16BE, Some("is in UTF-16, which Spark would refuse")),
        _ if str::from_utf8(bytes).is_err() => (WINDOWS_1252, None),
        _ => (UTF_8, None),
    };
    (encoding.decode(bytes).0, warning)
}
