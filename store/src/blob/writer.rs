//! Appends large values to their sessions' files.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::os::unix::fs::DirBuilderExt;

use depute_actors::SessionId;
use lru::LruCache;

use super::{BlobFiles, BlobReader, BlobReference};
use crate::directory::{DirectoryIdentity, sync_directory};
use crate::error::StoreError;

/// The number of recent values whose duplicates are not written again.
const MAX_INDEXED_VALUES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const MAX_SYNCED_FILES: NonZeroUsize = NonZeroUsize::new(256).unwrap();

pub struct BlobWriter {
    files: BlobFiles,
    store_identity: DirectoryIdentity,
    offsets: LruCache<(SessionId, blake3::Hash), u64>,
    /// The sessions whose directory entry this process has synced.
    synced_entries: LruCache<SessionId, ()>,
    /// The file that has unsynced values.
    open_file: Option<OpenFile>,
}

struct OpenFile {
    session: SessionId,
    file: File,
    size: u64,
}

impl BlobWriter {
    pub fn new(files: BlobFiles, store_identity: DirectoryIdentity) -> Self {
        Self {
            files,
            store_identity,
            offsets: LruCache::sparse(MAX_INDEXED_VALUES),
            synced_entries: LruCache::sparse(MAX_SYNCED_FILES),
            open_file: None,
        }
    }

    /// Appends `bytes` unless the session's file has them. They are durable after
    /// [`BlobWriter::sync_values`].
    pub fn write_value(
        &mut self,
        session: SessionId,
        bytes: &[u8],
    ) -> Result<BlobReference, StoreError> {
        let hash = blake3::hash(bytes);
        let build_reference = |offset| BlobReference {
            hash: hash.to_hex().to_string(),
            offset,
            length: bytes.len() as u64,
        };

        // The earlier copy is verified, so that a retry repairs a corrupt value.
        if let Some(reference) = self
            .offsets
            .get(&(session, hash))
            .copied()
            .map(build_reference)
            && BlobReader::new(&self.files, session)
                .read_bytes(&reference)
                .is_ok()
        {
            return Ok(reference);
        }

        let open_file = self.open_file(session)?;
        let offset = open_file.size;
        open_file.file.write_all(bytes)?;
        open_file.size += bytes.len() as u64;

        self.offsets.put((session, hash), offset);
        Ok(build_reference(offset))
    }

    /// Makes every value that was written durable.
    pub fn sync_values(&mut self) -> io::Result<()> {
        let Some(OpenFile { session, file, .. }) = self.open_file.take() else {
            return Ok(());
        };
        file.sync_data()?;

        // A killed process may have created the file or its directory without syncing the entry.
        if self.synced_entries.is_empty() {
            sync_directory(&self.files.store_path)?;
        }
        if self.synced_entries.put(session, ()).is_none() {
            sync_directory(&self.files.build_directory_path())?;
        }
        Ok(())
    }

    fn open_file(&mut self, session: SessionId) -> Result<&mut OpenFile, StoreError> {
        if let Some(open_file) = self.open_file.take_if(|open| open.session == session) {
            return Ok(self.open_file.insert(open_file));
        }
        self.sync_values()?;
        self.store_identity.check_unchanged()?;

        let path = self.files.build_value_path(session);
        if !path.exists() {
            self.synced_entries.pop(&session);
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(self.files.build_directory_path())?;
        }

        let file = File::options().append(true).create(true).open(path)?;
        let size = file.metadata()?.len();
        Ok(self.open_file.insert(OpenFile {
            session,
            file,
            size,
        }))
    }
}
