//! One connection to the daemon for all requests that are in flight. It closes with the last of
//! them, so an idle daemon can exit, and the next request starts a new one.

use std::sync::{Arc, Weak};

use depute_actors::Result;
use tokio::sync::Mutex;

use crate::client::Client;

#[derive(Default)]
pub struct SharedClient(Mutex<Weak<Client>>);

impl SharedClient {
    /// Returns the client of the requests in flight, or else the result of `connect`.
    pub async fn get_or_connect(
        &self,
        connect: impl Future<Output = Result<Client>>,
    ) -> Result<Arc<Client>> {
        let mut shared_client = self.0.lock().await;
        if let Some(client) = shared_client.upgrade() {
            return Ok(client);
        }

        let client = Arc::new(connect.await?);
        *shared_client = Arc::downgrade(&client);
        Ok(client)
    }

    /// Makes later requests connect again, because the daemon of `client` may have stopped.
    pub async fn invalidate_client(&self, client: &Arc<Client>) {
        let mut shared_client = self.0.lock().await;
        if shared_client.ptr_eq(&Arc::downgrade(client)) {
            *shared_client = Weak::new();
        }
    }
}
