//! Tests of the codecs.

mod decoding;
mod encoding;
mod errors;
mod helpers;
mod properties;
