//! The processes that are connected to the socket.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use depute_actors::{Handle, RetentionGuard, SessionId};
use parking_lot::Mutex;

/// The connected processes, by PID.
#[derive(Default)]
pub struct ClientRegistry(Mutex<HashMap<i32, Weak<ClientProcess>>>);

/// The state that all connections of one process share. It is dropped with the last of them.
#[derive(Default)]
pub struct ClientProcess {
    retention_guards: Mutex<HashMap<SessionId, RetentionGuard>>,
}

impl ClientRegistry {
    /// Returns the state of the process `pid`, creating it for the first connection.
    pub fn register_connection(&self, pid: i32) -> Arc<ClientProcess> {
        let mut clients = self.0.lock();
        clients.retain(|_, client| client.strong_count() > 0);
        if let Some(client) = clients.get(&pid).and_then(Weak::upgrade) {
            return client;
        }

        let client = Arc::default();
        clients.insert(pid, Arc::downgrade(&client));
        client
    }

    /// Returns the number of connected processes.
    pub fn count_clients(&self) -> usize {
        let clients = self.0.lock();
        clients
            .values()
            .filter(|client| client.strong_count() > 0)
            .count()
    }
}

impl ClientProcess {
    /// Excludes `session_id` from pruning until this process disconnects. A command starts, follows
    /// and reads a session in separate requests, and needs it to exist in all of them.
    pub fn retain_session(&self, handle: &Handle, session_id: SessionId) {
        self.retention_guards
            .lock()
            .entry(session_id)
            .or_insert_with(|| handle.retain_session(session_id));
    }
}
