//! Serialization helpers for the domain types.

/// Implements `Display` for fieldless enums, using each variant's serialized name.
macro_rules! impl_display_from_serialize {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }
    )+};
}

pub(super) use impl_display_from_serialize;

/// A predicate for `skip_serializing_if`.
pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
