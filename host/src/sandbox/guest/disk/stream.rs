//! A file's output stream, held to `limits.disk`.

use std::fs::File;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use wasmtime_wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::{DiskLimit, growth};

pub(super) struct LimitedStream {
    inner: DynOutputStream,
    limit: DiskLimit,
    file: Arc<File>,
    /// Where the next byte goes. `None` to append.
    position: Option<u64>,
    /// A write that has to wait for a measurement, with what it adds. `write` itself cannot wait.
    held: Option<(Bytes, u64)>,
    error: Option<StreamError>,
}

impl LimitedStream {
    pub(super) fn new(inner: DynOutputStream, limit: DiskLimit, file: Arc<File>, position: Option<u64>) -> Self {
        Self { inner, limit, file, position, held: None, error: None }
    }

    /// Moves past `bytes`, and returns what they add to the file.
    fn advance(&mut self, bytes: &Bytes) -> u64 {
        let length = bytes.len() as u64;
        let Some(position) = &mut self.position else { return length };
        *position = position.saturating_add(length);
        growth(&self.file, *position)
    }
}

#[async_trait]
impl OutputStream for LimitedStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if self.held.is_some() {
            return Err(StreamError::trap("it wrote to a stream that was not ready"));
        }
        let added = self.advance(&bytes);
        if self.limit.try_reserve(added) {
            return self.inner.write(bytes);
        }
        self.held = Some((bytes, added));
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.inner.flush()
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        match self.error.take() {
            Some(error) => Err(error),
            None if self.held.is_some() => Ok(0),
            None => self.inner.check_write(),
        }
    }

    async fn cancel(&mut self) {
        self.inner.cancel().await;
    }
}

#[async_trait]
impl Pollable for LimitedStream {
    async fn ready(&mut self) {
        if let Some((bytes, added)) = self.held.clone() {
            let reserved = self.limit.reserve(added).await.map_err(StreamError::Trap);
            (self.held, self.error) = (None, reserved.and_then(|()| self.inner.write(bytes)).err());
        }
        self.inner.ready().await;
    }
}
