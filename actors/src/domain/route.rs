//! Routes: a provider and one of its models.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::error::{Code, Error};

/// A `provider/model` pair, split at the first slash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Route {
    /// The provider's name in the configuration.
    pub provider: String,
    /// The provider's model id, which may contain slashes.
    pub model: String,
}

impl FromStr for Route {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if let Some((provider, model)) = text.trim().split_once('/')
            && !provider.is_empty()
            && !model.is_empty()
        {
            return Ok(Self {
                provider: provider.to_owned(),
                model: model.to_owned(),
            });
        }

        let message = format!(
            "{text:?} is not a route. Use the format provider/model; `depute routes` lists them."
        );
        Err(Error::new(Code::ModelUnavailable, message))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.provider, self.model)
    }
}
