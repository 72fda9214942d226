//! bincode and JSON, as both formats use them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::StoreError;

/// Allocation limit of the decoder. The limit exceeds the size of any stored value, and prevents a
/// corrupt length from exhausting memory.
const MAX_DECODED_BYTES: usize = 1 << 31;

pub fn encode_value(value: &impl Serialize) -> Vec<u8> {
    let mut buffer = Vec::with_capacity(32);
    append_value(&mut buffer, value);
    buffer
}

pub fn append_value(buffer: &mut Vec<u8>, value: &impl Serialize) {
    bincode::serde::encode_into_std_write(value, buffer, bincode::config::standard())
        .expect("stored types always serialize");
}

pub fn decode_value<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, StoreError> {
    let (value, _) = decode_prefix(bytes)?;
    Ok(value)
}

/// Decodes a value from the start of `bytes`, and returns it with the remaining bytes.
pub fn decode_prefix<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<(T, &'a [u8]), StoreError> {
    let config = bincode::config::standard().with_limit::<MAX_DECODED_BYTES>();
    let (value, length) =
        bincode::serde::borrow_decode_from_slice(bytes, config).map_err(build_decode_error)?;
    Ok((value, &bytes[length..]))
}

pub fn encode_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("all map keys are strings, and a workspace path is UTF-8")
}

pub fn decode_json<T: DeserializeOwned>(text: &str) -> Result<T, StoreError> {
    serde_json::from_str(text).map_err(build_decode_error)
}

pub fn build_decode_error(cause: impl std::fmt::Display) -> StoreError {
    StoreError::Corrupt(format!("a value cannot be decoded ({cause})"))
}
