//! Stored enums. Format 1 stores a variant's index and format 2 its name, so a variant can only be
//! appended.

use serde::{Deserialize, Serialize};

/// Defines fieldless enums, with conversions to and from the domain enums of the same names.
macro_rules! define_stored_enums {
    ($($name:ident { $($variant:ident),+ })+) => {$(
        #[derive(Clone, Copy, Serialize, Deserialize)]
        pub enum $name { $($variant),+ }

        impl From<depute_actors::$name> for $name {
            fn from(value: depute_actors::$name) -> Self {
                match value { $(depute_actors::$name::$variant => Self::$variant),+ }
            }
        }

        impl From<$name> for depute_actors::$name {
            fn from(value: $name) -> Self {
                match value { $($name::$variant => Self::$variant),+ }
            }
        }
    )+};
}

define_stored_enums! {
    Status { Running, Completed, Partial, Failed, Cancelled, TimedOut, Skipped }
    Cause { First, Retry, Resume, Fallback }
    Ending { Finished, CutOff, Refused }
    Evidence { Check, Schema, Statement, None }
    Trust { External, Workspace, Runtime }
    ArtifactKind { File, Branch }
    MeasurementSource { Provider, Runtime }
}
