//! Serialization of stored values. Format 2 is written, and format 1 is read in place. The stored
//! types are separate from the domain types, which can therefore change freely.

/// Implements `From` between two usage types with the same fields.
macro_rules! impl_usage_conversion {
    ($from:ty => $to:ty) => {
        impl From<$from> for $to {
            fn from(usage: $from) -> Self {
                Self {
                    requests: usage.requests,
                    tool_calls: usage.tool_calls,
                    input_tokens: usage.input_tokens,
                    cached_input_tokens: usage.cached_input_tokens,
                    output_tokens: usage.output_tokens,
                    cost_usd: usage.cost_usd,
                    estimated_cost_usd: usage.estimated_cost_usd,
                    cost_is_partial: usage.cost_is_partial,
                    measurement_source: usage.measurement_source.into(),
                }
            }
        }
    };
}

mod enums;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod primitives;
mod record;
mod session;
#[cfg(test)]
mod tests;
mod v1;
mod v2;

pub use self::primitives::{decode_value, encode_value};
pub use self::record::{
    EncodedRecord, ParsedRecord, RecordClass, RecordHeader, RecordLocation, encode_record,
    split_records,
};
pub use self::session::{
    decode_listing, decode_spec, decode_summary, encode_listing, encode_spec, encode_summary,
};
