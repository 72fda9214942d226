//! Hierarchical ids: `SESSION`, `SESSION.RUN`, `SESSION.RUN.ATTEMPT` and
//! `SESSION.RUN.ATTEMPT.REQUEST`.
//!
//! Every id contains the key of its records, so the store needs no secondary index.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};
use uuid::Uuid;

use super::error::{Code, Error};
use super::time::Millis;

/// The length of the prefix of a hyphenated UUIDv7 that encodes its 48-bit timestamp.
const TIMESTAMP_PREFIX_LENGTH: usize = 13;

/// A monotonically increasing position in a session's log. 0 precedes the first record.
pub type Cursor = u64;

/// A session's id: a UUIDv7 whose timestamp is unique within the store.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct SessionId(pub Uuid);

/// The id of one delegated task across all its attempts: the `logical_run_id`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct RunId {
    /// The session that the run belongs to.
    pub session: SessionId,
    /// The run's 1-based number within `session`.
    pub number: u32,
}

/// The id of one execution of a run.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct AttemptId {
    /// The run that the attempt belongs to.
    pub run: RunId,
    /// The attempt's 1-based number within `run`.
    pub number: u32,
}

/// The id of an approval request.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct RequestId {
    /// The attempt that made the request.
    pub attempt: AttemptId,
    /// 0 for the run's gate. Tool requests are numbered from 1.
    pub number: u32,
}

/// An id of any kind, as resolved from user input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Id {
    /// A session id.
    Session(SessionId),
    /// A run id. An attempt id also resolves to its run.
    Run(RunId),
    /// An approval request id.
    Request(RequestId),
}

impl SessionId {
    /// Generates a random id with the timestamp `millis`.
    pub(crate) fn from_timestamp(millis: Millis) -> Self {
        let random_bytes = Uuid::new_v4().into_bytes();
        let random_suffix = random_bytes.last_chunk().expect("a UUID has 16 bytes");
        Self(uuid::Builder::from_unix_timestamp_millis(millis, random_suffix).into_uuid())
    }

    /// Returns the time at which the session was created.
    pub fn to_timestamp(self) -> Millis {
        (self.0.as_u128() >> 80) as Millis
    }

    /// Returns the id of run `number` in this session.
    pub fn to_run_id(self, number: u32) -> RunId {
        RunId {
            session: self,
            number,
        }
    }

    /// Returns the shortest form that is guaranteed to be unique within the store.
    pub fn to_short_string(self) -> String {
        self.to_string()[..TIMESTAMP_PREFIX_LENGTH].to_owned()
    }
}

impl RunId {
    /// Returns the id of attempt `number` of this run.
    pub fn to_attempt_id(self, number: u32) -> AttemptId {
        AttemptId { run: self, number }
    }

    /// Returns the shortest form that is guaranteed to be unique within the store.
    pub fn to_short_string(self) -> String {
        format!("{}.{}", self.session.to_short_string(), self.number)
    }
}

impl RequestId {
    /// Returns the shortest form that is guaranteed to be unique within the store.
    pub fn to_short_string(self) -> String {
        let run_id = self.attempt.run.to_short_string();
        format!("{run_id}.{}.{}", self.attempt.number, self.number)
    }
}

impl Id {
    /// The session component of the id.
    pub fn session_id(self) -> SessionId {
        match self {
            Self::Session(session) => session,
            Self::Run(run) => run.session,
            Self::Request(request) => request.attempt.run.session,
        }
    }

    /// Parses the components of `text` after the first, which has been resolved to `session`.
    pub(crate) fn parse_in_session(session: SessionId, text: &str) -> Result<Self, Error> {
        let numbers: Result<Vec<u32>, _> = text.split('.').skip(1).map(str::parse).collect();
        match numbers.as_deref() {
            Ok([]) => Ok(Self::Session(session)),
            Ok(&[run] | &[run, _]) => Ok(Self::Run(session.to_run_id(run))),
            Ok(&[run, attempt, number]) => Ok(Self::Request(RequestId {
                attempt: session.to_run_id(run).to_attempt_id(attempt),
                number,
            })),
            _ => Err(build_invalid_id_error(text)),
        }
    }
}

fn build_invalid_id_error(text: &str) -> Error {
    let message = format!(
        "{text:?} is not an id of the expected type. Copy the id from a result or a listing."
    );
    Error::new(Code::NotFound, message)
}

impl fmt::Display for SessionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for SessionId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse()
            .map(Self)
            .map_err(|_| build_invalid_id_error(text))
    }
}

/// Splits `PARENT.NUMBER` and parses both components.
fn parse_nested_id<Parent: FromStr>(text: &str) -> Option<(Parent, u32)> {
    let (parent, number) = text.rsplit_once('.')?;
    Some((parent.parse().ok()?, number.parse().ok()?))
}

/// Implements `Display` and `FromStr` for ids of the form `PARENT.NUMBER`.
macro_rules! impl_nested_id {
    ($($name:ident: $parent:ident),+) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, "{}.{}", self.$parent, self.number)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                match parse_nested_id(text) {
                    Some(($parent, number)) => Ok(Self { $parent, number }),
                    None => Err(build_invalid_id_error(text)),
                }
            }
        }
    )+};
}

impl_nested_id!(RunId: session, AttemptId: run, RequestId: attempt);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ids_serialize_as_dotted_strings() {
        let text = "0190a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b.3.2.1";
        let request: RequestId = serde_json::from_value(json!(text)).unwrap();

        assert_eq!(request.attempt.run.number, 3);
        assert_eq!(request.attempt.number, 2);
        assert_eq!(request.number, 1);
        assert_eq!(json!(request), text);
        assert!(serde_json::from_value::<RunId>(json!(text)).is_err());
    }
}
