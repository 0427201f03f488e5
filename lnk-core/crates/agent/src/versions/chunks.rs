//! Storing and reading the contents of files. Equal chunks are stored once, so a copied, moved or
//! lengthened file costs little.

use std::io::{self, Read, Write};

use flate2::read::DeflateDecoder;
use flate2::{Compress, Compression, FlushCompress, Status};
use rusqlite::params;
use sha2::{Digest, Sha256};

use super::store::{Result, Versions};
use crate::database::Database;

const CHUNK_BYTES: u64 = 1 << 20;
/// Compressing less than this takes more time than it saves room.
const SMALLEST_COMPRESSED: usize = 512;
/// A batch is written once it has this many bytes or chunks.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_CHUNKS: usize = 4096;

struct Chunk {
    hash: String,
    is_deflated: bool,
    bytes: Vec<u8>,
}

/// What it is given is stored for certain only after [`flush`](Self::flush).
pub(super) struct ChunkWriter<'a> {
    database: &'a Database,
    compressor: Option<Compress>,
    batch: Vec<Chunk>,
    batch_bytes: usize,
    /// The bytes that were new to the store.
    pub added: u64,
}

impl<'a> ChunkWriter<'a> {
    pub fn new(database: &'a Database) -> Self {
        Self {
            database,
            compressor: None,
            batch: Vec::new(),
            batch_bytes: 0,
            added: 0,
        }
    }

    /// Returns the size and the chunks' hashes. The inner error is that of reading.
    pub fn add(&mut self, mut file: impl Read) -> Result<io::Result<(u64, Vec<String>)>> {
        let (mut size, mut hashes) = (0, Vec::new());
        loop {
            let mut bytes = Vec::new();
            match (&mut file).take(CHUNK_BYTES).read_to_end(&mut bytes) {
                Ok(0) => return Ok(Ok((size, hashes))),
                Ok(read) => size += read as u64,
                Err(error) => return Ok(Err(error)),
            }
            hashes.push(self.add_chunk(bytes)?);
        }
    }

    fn add_chunk(&mut self, bytes: Vec<u8>) -> Result<String> {
        let (hash, sql) = (hash_of(&bytes), "SELECT 1 FROM chunks WHERE hash = ?");
        if self.database.query(sql, [&hash], |_| Ok(()))?.is_empty() {
            let deflated = self.deflate(&bytes);
            let chunk = Chunk {
                hash: hash.clone(),
                is_deflated: deflated.is_some(),
                bytes: deflated.unwrap_or(bytes),
            };
            self.added += chunk.bytes.len() as u64;
            self.batch_bytes += chunk.bytes.len();
            self.batch.push(chunk);
        }
        if self.batch_bytes >= BATCH_BYTES || self.batch.len() >= BATCH_CHUNKS {
            self.flush()?;
        }
        Ok(hash)
    }

    /// `None` if that makes them no smaller.
    fn deflate(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        (bytes.len() >= SMALLEST_COMPRESSED).then_some(())?;
        let new = || Compress::new(Compression::fast(), false);
        let compressor = self.compressor.get_or_insert_with(new);
        compressor.reset();
        let mut deflated = Vec::with_capacity(bytes.len());
        let status = compressor.compress_vec(bytes, &mut deflated, FlushCompress::Finish);
        matches!(status, Ok(Status::StreamEnd)).then_some(deflated)
    }

    pub fn flush(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        self.batch_bytes = 0;
        Ok(self.database.transact(|connection| {
            let sql = "INSERT OR IGNORE INTO chunks VALUES (?, ?, ?)";
            let mut insert = connection.prepare_cached(sql)?;
            batch.iter().try_for_each(|it| {
                (insert.execute(params![it.hash, it.is_deflated, it.bytes])).map(drop)
            })
        })?)
    }
}

impl Versions {
    /// Writes out a file's contents, checking each chunk against its hash.
    pub(super) fn read_chunks(&self, hashes: &[String], out: &mut impl Write) -> io::Result<()> {
        let damaged = || io::Error::other("Link's copy is damaged or gone");
        for hash in hashes {
            let sql = "SELECT is_deflated, bytes FROM chunks WHERE hash = ?";
            let rows = (self.database).query(sql, [hash], |row| Ok((row.get(0)?, row.get(1)?)));
            let found = rows.map_err(io::Error::other)?.pop();
            let (is_deflated, mut bytes): (bool, Vec<u8>) = found.ok_or_else(damaged)?;
            if is_deflated {
                let deflated = std::mem::take(&mut bytes);
                let mut decoder = DeflateDecoder::new(&deflated[..]).take(CHUNK_BYTES);
                decoder.read_to_end(&mut bytes).map_err(|_| damaged())?;
            }
            if hash_of(&bytes) != *hash {
                return Err(damaged());
            }
            out.write_all(&bytes)?;
        }
        Ok(())
    }
}

fn hash_of(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
