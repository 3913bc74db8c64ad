//! The file that a backup is written to.

use std::fmt::Display;
use std::path::Path;

use crate::system::draft::Draft;
use crate::{Error, ErrorCode, Result};

/// A copy that is being written. One that is cut short never gets the name of a whole one.
pub(crate) struct Backup<'p> {
    pub(crate) draft: Draft,
    to: &'p Path,
}

impl<'p> Backup<'p> {
    pub(crate) fn begin(to: &'p Path) -> Result<Self> {
        if to.exists() {
            return Err(Self::refusal(to, "it exists; name a new file"));
        }
        Ok(Self { draft: Draft::of(to).map_err(|error| Self::refusal(to, error))?, to })
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.draft.create().map_err(|error| Self::refusal(self.to, error))
    }

    pub(crate) fn refusal(to: &Path, why: impl Display) -> Error {
        ErrorCode::InvalidInput.because(format!("cannot write the backup to {}: {why}", to.display()))
    }
}
