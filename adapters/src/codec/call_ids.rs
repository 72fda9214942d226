//! Deduplication of function call ids.

use std::collections::HashSet;

use super::conversation::Turn;

impl Turn {
    /// Replaces each call id that is empty or in `used_ids`, because results are matched by id,
    /// and adds all of the turn's ids to `used_ids`.
    ///
    /// A generated id has nine alphanumeric characters, the only form that every provider accepts.
    pub fn make_ids_unique(&mut self, used_ids: &mut HashSet<String>) {
        let raw_ids = match &mut self.raw {
            Some(raw) => raw.api_format.get_codec().find_call_ids(&mut raw.items),
            None => Vec::new(),
        };
        let mut raw_ids = raw_ids.into_iter();

        for call in &mut self.calls {
            let mut counter = used_ids.len();
            while call.id.is_empty() || !used_ids.insert(call.id.clone()) {
                counter += 1;
                call.id = format!("c{counter:08}");
            }
            if let Some(raw_id) = raw_ids.next() {
                *raw_id = call.id.as_str().into();
            }
        }
    }
}
