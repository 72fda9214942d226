//! Ties the lifetime of the root actor to the public handles.

use ractor::ActorRef;

use crate::actors::messages::RootMessage;
use crate::actors::root::RootMailbox;

/// A reference to the root actor that shuts the actor down when dropped.
pub(super) struct RootGuard(ActorRef<RootMailbox>);

impl RootGuard {
    pub fn new(root_actor: ActorRef<RootMailbox>) -> Self {
        Self(root_actor)
    }

    /// Sends `message`. If the actor has stopped, the message is dropped, which closes its reply
    /// channel.
    pub fn send_message(&self, message: RootMailbox) {
        let _ = self.0.cast(message);
    }
}

impl Drop for RootGuard {
    fn drop(&mut self) {
        self.send_message(RootMessage::ShutDown(None));
    }
}
