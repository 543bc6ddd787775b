//! An object as input for the Parquet reader.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use runout_fleet::{Error, Result};

use super::{Backend, Store};

const WINDOW_BYTES: u64 = 4 << 20;
const CACHED_WINDOW_COUNT: usize = 12;

impl Store {
    pub(crate) fn open_object(&self, key: &str, size: u64) -> Result<Object> {
        let Backend::Local(root) = &self.backend else {
            return Ok(Object::Remote(Remote { store: self.clone(), key: key.into(), size, windows: Arc::default() }));
        };
        File::open(root.join(key)).map(Object::Local).map_err(|error| Error::unavailable(self.format_path(key), error))
    }
}

pub(crate) enum Object {
    Local(File),
    Remote(Remote),
}

/// An S3 object, fetched in windows because the Parquet reader asks for one small page at a time.
#[derive(Clone)]
pub(crate) struct Remote {
    store: Store,
    key: Arc<str>,
    size: u64,
    windows: Arc<Mutex<VecDeque<(u64, Bytes)>>>,
}

impl Remote {
    /// The bytes from `offset` to the end of its window.
    fn read_window(&self, offset: u64) -> Result<Bytes> {
        let start = offset - offset % WINDOW_BYTES;
        let mut windows = self.windows.lock().expect("no reader panics while it holds the lock");
        let cached = windows.iter().position(|(cached, _)| *cached == start).and_then(|index| windows.remove(index));
        let range = start..(start + WINDOW_BYTES).min(self.size);
        let window = match cached {
            Some((_, window)) => window,
            None => self.store.get_range(&self.key, range)?,
        };
        windows.truncate(CACHED_WINDOW_COUNT - 1);
        windows.push_front((start, window.clone()));
        Ok(window.slice(((offset - start) as usize).min(window.len())..))
    }
}

struct RemoteReader(Remote, u64);

impl Read for RemoteReader {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.1 >= self.0.size {
            return Ok(0);
        }
        let count = self.0.read_window(self.1).map_err(std::io::Error::other)?.reader().read(buffer)?;
        self.1 += count as u64;
        Ok(count)
    }
}

impl Length for Object {
    fn len(&self) -> u64 {
        match self {
            Self::Local(file) => file.len(),
            Self::Remote(remote) => remote.size,
        }
    }
}

impl ChunkReader for Object {
    type T = Box<dyn Read + Send>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(match self {
            Self::Local(file) => Box::new(file.get_read(start)?),
            Self::Remote(remote) => Box::new(RemoteReader(remote.clone(), start)),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if let Self::Local(file) = self {
            return file.get_bytes(start, length);
        }
        let mut bytes = vec![0; length.min(self.len() as usize + 1)];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
