//! `limits.disk`. WASI has no quota, so each of its calls that can add to a folder is replaced with one that reserves
//! the space first.

mod stream;
mod usage;

use std::fs::File;
use std::sync::Arc;

use futures::future::BoxFuture;
use wasmtime::component::{ComponentNamedList, ComponentType, Lift, Linker, LinkerInstance, Lower, Resource};
use wasmtime::{Result, ensure};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, ErrorCode, HostDescriptor, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynOutputStream, FsError, FsResult};

use super::Guest;
use crate::sandbox::size;
use crate::workflow::access::FileGrant;
use stream::LimitedStream;
use usage::{ENTRY_BYTES, Usage};

/// The very version that `wasmtime_wasi` defines. Any other would be a second interface, with only these functions.
const INTERFACE: &str = "wasi:filesystem/types@0.2.12";

type Handle = Resource<Descriptor>;

#[derive(Clone)]
pub(super) struct DiskLimit {
    usage: Arc<Usage>,
    limit: u64,
}

impl DiskLimit {
    /// One limit for all writable folders, since a step can move files between them.
    pub(super) fn of(grants: &[FileGrant], limit: u64) -> Option<Self> {
        let folders: Vec<_> = grants.iter().filter(|grant| grant.write).map(|grant| grant.host.clone()).collect();
        (!folders.is_empty()).then(|| Self { usage: Usage::of(folders), limit })
    }

    fn try_reserve(&self, bytes: u64) -> bool {
        self.usage.try_add(bytes, self.limit)
    }

    /// An error stops the guest, which could otherwise overlook it and report a file that is cut short as written.
    async fn reserve(&self, bytes: u64) -> Result<()> {
        let fits = self.usage.add(bytes, self.limit).await;
        let fits = fits.map_err(|error| wasmtime::format_err!("its writable folders cannot be measured: {error}"))?;
        let limit = size(self.limit);
        ensure!(fits, "its writable folders would hold more than {limit}; remove files there, or raise `limits.disk`");
        Ok(())
    }
}

/// What a file gains by reaching `end`. Holes count, so filling them later adds nothing.
fn growth(file: &File, end: u64) -> u64 {
    end.saturating_sub(file.metadata().map_or(0, |about| about.len()))
}

impl Guest {
    async fn reserve(&mut self, bytes: u64) -> FsResult<()> {
        let Some(limit) = &self.disk else { return Ok(()) };
        limit.reserve(bytes).await.map_err(FsError::trap)
    }

    fn file(&self, handle: &Handle) -> FsResult<Arc<File>> {
        match self.table.get(handle)? {
            Descriptor::File(file) => Ok(file.file.clone()),
            Descriptor::Dir(_) => Err(ErrorCode::BadDescriptor.into()),
        }
    }

    async fn set_size(&mut self, (file, size): (Handle, u64)) -> FsResult<()> {
        self.reserve(growth(&*self.file(&file)?, size)).await?;
        self.filesystem().set_size(file, size).await
    }

    async fn write(&mut self, (file, bytes, offset): (Handle, Vec<u8>, u64)) -> FsResult<u64> {
        self.reserve(growth(&*self.file(&file)?, offset.saturating_add(bytes.len() as u64))).await?;
        self.filesystem().write(file, bytes, offset).await
    }

    /// Without a `position`, the stream appends.
    async fn open_stream(&mut self, handle: Handle, position: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        let file = self.file(&handle)?;
        let stream = match position {
            Some(position) => self.filesystem().write_via_stream(handle, position)?,
            None => self.filesystem().append_via_stream(handle)?,
        };
        let Some(limit) = self.disk.clone() else { return Ok(stream) };
        // The stream's writes cannot wait, so a stale sum is measured now.
        self.reserve(0).await?;
        let limited = LimitedStream::new(self.table.delete(stream)?, limit, file, position);
        Ok(self.table.push::<DynOutputStream>(Box::new(limited))?)
    }

    async fn open_at(
        &mut self,
        (folder, lookup, path, how, flags): (Handle, PathFlags, String, OpenFlags, DescriptorFlags),
    ) -> FsResult<Handle> {
        if how.contains(OpenFlags::CREATE)
            && self.filesystem().stat_at(Resource::new_borrow(folder.rep()), lookup, path.clone()).await.is_err()
        {
            self.reserve(ENTRY_BYTES).await?;
        }
        let opened = self.filesystem().open_at(folder, lookup, path, how, flags).await?;
        if let (Some(limit), Ok(file)) = (&self.disk, self.file(&opened)) {
            limit.usage.note_open(&file);
        }
        Ok(opened)
    }

    async fn create_directory_at(&mut self, (folder, path): (Handle, String)) -> FsResult<()> {
        self.reserve(ENTRY_BYTES).await?;
        self.filesystem().create_directory_at(folder, path).await
    }

    async fn symlink_at(&mut self, (folder, target, path): (Handle, String, String)) -> FsResult<()> {
        self.reserve(ENTRY_BYTES).await?;
        self.filesystem().symlink_at(folder, target, path).await
    }

    async fn link_at(
        &mut self,
        (folder, lookup, path, new_folder, new_path): (Handle, PathFlags, String, Handle, String),
    ) -> FsResult<()> {
        self.reserve(ENTRY_BYTES).await?;
        self.filesystem().link_at(folder, lookup, path, new_folder, new_path).await
    }
}

/// Call this after `wasmtime_wasi` has added its own.
pub(super) fn add_to_linker(linker: &mut Linker<Guest>) -> Result<()> {
    let types = &mut linker.allow_shadowing(true).instance(INTERFACE)?;
    replace(types, "set-size", |guest, arguments| Box::pin(guest.set_size(arguments)))?;
    replace(types, "write", |guest, arguments| Box::pin(guest.write(arguments)))?;
    replace(types, "write-via-stream", |guest, (file, at)| Box::pin(guest.open_stream(file, Some(at))))?;
    replace(types, "append-via-stream", |guest, (file,)| Box::pin(guest.open_stream(file, None)))?;
    replace(types, "open-at", |guest, arguments| Box::pin(guest.open_at(arguments)))?;
    replace(types, "create-directory-at", |guest, arguments| Box::pin(guest.create_directory_at(arguments)))?;
    replace(types, "symlink-at", |guest, arguments| Box::pin(guest.symlink_at(arguments)))?;
    replace(types, "link-at", |guest, arguments| Box::pin(guest.link_at(arguments)))?;
    linker.allow_shadowing(false);
    Ok(())
}

fn replace<Arguments: ComponentNamedList + Lift + 'static, T: ComponentType + Lower + 'static>(
    types: &mut LinkerInstance<Guest>,
    method: &str,
    call: fn(&mut Guest, Arguments) -> BoxFuture<FsResult<T>>,
) -> Result<()> {
    types.func_wrap_async(&format!("[method]descriptor.{method}"), move |mut store, arguments| {
        Box::new(async move {
            match call(store.data_mut(), arguments).await {
                Ok(value) => Ok((Ok(value),)),
                Err(error) => Ok((Err::<T, ErrorCode>(error.downcast()?),)),
            }
        })
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use wasmtime_wasi::FsPerms;
    use wasmtime_wasi::p2::bindings::filesystem::preopens::Host as _;

    use super::*;
    use crate::Limits;
    use crate::sandbox::guest::Log;

    const ROOM: u64 = 100;

    /// A guest whose folder has one empty file and [`ROOM`] to spare, with the numbers of their handles.
    async fn guest_in(folder: &Path) -> (Guest, u32, u32) {
        let mut guest = Guest::new(Limits::default(), Log::new(None, 0));
        guest.wasi = Some(guest.wasi_builder().preopened_dir(folder, "/", FsPerms::ReadWrite).unwrap().build());
        let grant = FileGrant { host: folder.into(), guest: "/".into(), write: true };
        guest.disk = DiskLimit::of(&[grant], ENTRY_BYTES + ROOM);
        let root = guest.filesystem().get_directories().unwrap()[0].0.rep();
        let file = create(&mut guest, root, "file").await.unwrap().rep();
        (guest, root, file)
    }

    async fn create(guest: &mut Guest, root: u32, name: &str) -> FsResult<Handle> {
        let how =
            (Handle::new_borrow(root), PathFlags::empty(), name.into(), OpenFlags::CREATE, DescriptorFlags::WRITE);
        guest.open_at(how).await
    }

    #[tokio::test]
    async fn every_way_to_add_to_a_folder_is_limited() {
        let (folder, handle) = (tempfile::tempdir().unwrap(), Handle::new_borrow);
        let (mut guest, root, file) = guest_in(folder.path()).await;
        let link = (handle(root), PathFlags::empty(), "file".into(), handle(root), "new".into());
        for refused in [
            guest.set_size((handle(file), ROOM + 1)).await,
            guest.write((handle(file), vec![0], ROOM)).await.map(drop),
            create(&mut guest, root, "new").await.map(drop),
            guest.create_directory_at((handle(root), "new".into())).await,
            guest.symlink_at((handle(root), "file".into(), "new".into())).await,
            guest.link_at(link).await,
        ] {
            assert!(refused.unwrap_err().downcast().unwrap_err().to_string().contains("`limits.disk`"));
        }
        create(&mut guest, root, "file").await.unwrap();
    }

    #[tokio::test]
    async fn space_that_is_freed_or_written_over_serves_again() {
        let folder = tempfile::tempdir().unwrap();
        let (mut guest, _, file) = guest_in(folder.path()).await;
        let fill = async |guest: &mut Guest, position| {
            let stream = guest.open_stream(Handle::new_borrow(file), position).await.unwrap();
            guest.table.get_mut(&stream).unwrap().blocking_write_and_flush(vec![7; ROOM as usize].into()).await
        };
        for position in [None, Some(0)] {
            guest.set_size((Handle::new_borrow(file), 0)).await.unwrap();
            fill(&mut guest, position).await.unwrap();
            fill(&mut guest, Some(0)).await.unwrap();
        }
        assert!(fill(&mut guest, None).await.is_err() && fill(&mut guest, Some(1)).await.is_err());
        assert_eq!(std::fs::read(folder.path().join("file")).unwrap(), [7; ROOM as usize]);
    }
}
