//! Lets several workflows admit a batch of tasks together, or not at all.
//!
//! A workflow handles no other message between its conflict check and the decision, so the check
//! still holds when it admits. Votes cannot deadlock, because the session forwards all commands of
//! one batch at once, and every workflow therefore receives the batches in the same order.

use tokio::sync::watch;

struct Tally {
    pending_count: usize,
    is_rejected: bool,
}

/// One workflow's vote on a batch. Dropping it without accepting rejects the batch.
pub(crate) struct AdmissionVote {
    tally: watch::Sender<Tally>,
    is_accepted: bool,
}

impl AdmissionVote {
    /// Creates the votes of `workflow_count` workflows on one batch.
    pub fn create_votes(workflow_count: usize) -> Vec<Self> {
        let tally = watch::Sender::new(Tally {
            pending_count: workflow_count,
            is_rejected: false,
        });
        (0..workflow_count)
            .map(|_| Self {
                tally: tally.clone(),
                is_accepted: false,
            })
            .collect()
    }

    /// Accepts the batch, and returns true if every other workflow accepts it too.
    pub async fn accept_batch(mut self) -> bool {
        self.is_accepted = true;
        // Only the last acceptance notifies, so each waiting workflow is woken once.
        self.tally.send_if_modified(|tally| {
            tally.pending_count -= 1;
            tally.pending_count == 0
        });

        let mut receiver = self.tally.subscribe();
        let decision = receiver
            .wait_for(|tally| tally.is_rejected || tally.pending_count == 0)
            .await;
        decision.is_ok_and(|tally| !tally.is_rejected)
    }
}

impl Drop for AdmissionVote {
    fn drop(&mut self) {
        if !self.is_accepted {
            self.tally.send_modify(|tally| tally.is_rejected = true);
        }
    }
}
