//! The mapping from an API format to its codec.

use super::api_format::Wire;
use super::chat::ChatCodec;
use super::interface::Codec;
use super::messages::MessagesCodec;
use super::responses::ResponsesCodec;

impl Wire {
    /// Returns the codec that implements this API format.
    pub(crate) fn get_codec(self) -> &'static dyn Codec {
        match self {
            Self::Chat => &ChatCodec,
            Self::Responses => &ResponsesCodec,
            Self::Messages => &MessagesCodec,
        }
    }
}
