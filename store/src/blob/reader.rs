//! Reads and verifies the large values of one session.

use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use depute_actors::SessionId;

use super::{BlobFiles, BlobReference};
use crate::error::{BlobError, StoreError};

pub struct BlobReader<'a> {
    files: &'a BlobFiles,
    session: SessionId,
    /// Opened by the first read.
    file: OnceCell<File>,
}

impl<'a> BlobReader<'a> {
    pub fn new(files: &'a BlobFiles, session: SessionId) -> Self {
        Self {
            files,
            session,
            file: OnceCell::new(),
        }
    }

    pub fn session(&self) -> SessionId {
        self.session
    }

    /// Fails with [`StoreError::Blob`] only if the value is lost, not if its file cannot be opened.
    pub fn read_text(&self, reference: &BlobReference) -> Result<String, StoreError> {
        if let Err(error) = self.get_file()
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error.into());
        }

        self.read_bytes(reference)
            .and_then(|bytes| String::from_utf8(bytes).map_err(io::Error::other))
            .map_err(|cause| {
                StoreError::Blob(BlobError {
                    hash: reference.hash.clone(),
                    offset: reference.offset,
                    length: reference.length,
                    path: self.files.build_value_path(self.session),
                    cause,
                })
            })
    }

    pub(super) fn read_bytes(&self, reference: &BlobReference) -> io::Result<Vec<u8>> {
        let file = self.get_file()?;
        let file_size = file.metadata()?.len();
        if reference.offset.saturating_add(reference.length) > file_size {
            let message = format!("the file is truncated to {file_size} bytes");
            return Err(io::Error::other(message));
        }

        let mut bytes = vec![0; reference.length as usize];
        file.read_exact_at(&mut bytes, reference.offset)?;
        if blake3::hash(&bytes).to_hex().as_str() != reference.hash {
            return Err(io::Error::other("its content does not match its hash"));
        }
        Ok(bytes)
    }

    fn get_file(&self) -> io::Result<&File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = File::open(self.files.build_value_path(self.session))?;
        Ok(self.file.get_or_init(|| file))
    }
}
