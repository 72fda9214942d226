//! The native runtime's agent loop, and the conversation history that it sends to the model.

mod context;
mod helpers;
mod history;
mod requests;
