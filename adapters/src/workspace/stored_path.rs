//! Serialization of paths that need not be UTF-8.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A path that is serialized as a string if it is UTF-8, and as bytes otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "EncodedPath", into = "EncodedPath")]
pub(super) struct StoredPath(pub PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum EncodedPath {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<EncodedPath> for StoredPath {
    fn from(path: EncodedPath) -> Self {
        Self(match path {
            EncodedPath::Text(text) => text.into(),
            EncodedPath::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}

impl From<StoredPath> for EncodedPath {
    fn from(path: StoredPath) -> Self {
        match path.0.into_os_string().into_string() {
            Ok(text) => Self::Text(text),
            Err(text) => Self::Bytes(text.into_vec()),
        }
    }
}
