//! JSON for a store. What `write` accepts, `read` gives back the same.

use std::cell::Cell;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::canonical::Canonical;
use super::weight::depth;
use crate::vocabulary::panics::catch;

/// serde_json reads 128 levels, and a value that deep is stored inside several more.
const MAX_DEPTH: usize = 192;

pub(crate) fn write<T: Serialize>(value: &T) -> Result<String, String> {
    let is_unordered = Cell::new(false);
    let json = catch(|| serde_json::to_string(&Canonical::new(value, &is_unordered)));
    let json = json.map_err(|fault| fault.to_string())?;
    let json = json.map_err(|error| error.to_string())?;
    check_depth(&json)?;
    Ok(json)
}

pub(crate) fn read<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    check_depth(json)?;
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.disable_recursion_limit();
    let value = catch(|| T::deserialize(&mut reader)).map_err(|fault| fault.to_string())?;
    let value = value.and_then(|value| reader.end().map(|()| value));
    value.map_err(|error| error.to_string())
}

fn check_depth(json: &str) -> Result<(), String> {
    if depth(json) > MAX_DEPTH {
        return Err(format!("it is nested over {MAX_DEPTH} deep"));
    }
    Ok(())
}
