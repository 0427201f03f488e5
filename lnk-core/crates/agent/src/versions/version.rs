//! What was at a path at one time.

use std::time::Duration;

use cap_std::fs::{Metadata, MetadataExt};
use jiff::Timestamp;
use rusqlite::ToSql;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Version {
    File {
        mode: u32,
        size: u64,
        chunks: Vec<String>,
    },
    Folder {
        mode: u32,
    },
    /// The target is escaped as a path is.
    Link {
        target: String,
    },
    /// Something that Link has no copy of. Its stamp tells it from another.
    Unkept {
        reason: NotKept,
        size: Option<u64>,
        stamp: String,
    },
}

/// Why Link has no copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum NotKept {
    #[strum(to_string = "larger than 100 MB")]
    TooLarge,
    #[strum(to_string = "among the largest files of a Home that holds over 1 GB")]
    NoRoom,
    #[strum(to_string = "the disk was nearly full")]
    DiskFull,
    #[strum(to_string = "a cache")]
    Cache,
    #[strum(to_string = "unreadable")]
    Unreadable,
    #[strum(to_string = "too many folders deep")]
    TooDeep,
    #[strum(to_string = "a folder of over 500,000 files")]
    TooMany,
}

impl Version {
    pub fn not_kept(&self) -> Option<NotKept> {
        match self {
            Self::Unkept { reason, .. } => Some(*reason),
            _ => None,
        }
    }

    pub fn size(&self) -> Option<u64> {
        match self {
            Self::File { size, .. } => Some(*size),
            Self::Unkept { size, .. } => *size,
            Self::Folder { .. } | Self::Link { .. } => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. } | Self::Unkept { size: None, .. })
    }
}

impl ToSql for Version {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        let json = serde_json::to_string(self);
        json.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .into_sql(assign)
    }
}

impl FromSql for Version {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map_err(|error| FromSqlError::Other(error.into()))
    }
}

/// The metadata that differs once a file has changed. It includes the time of the last change to
/// the inode, which no program can set back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp([[u8; 8]; 5]);

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let mode = u64::from(metadata.mode());
        // A folder's own times follow what it holds, which is compared by itself.
        if metadata.is_dir() {
            return Self([mode, 0, 0, 0, 0].map(u64::to_le_bytes));
        }
        let time = |seconds, nanoseconds| in_nanoseconds(seconds, nanoseconds).cast_unsigned();
        let modified = time(metadata.mtime(), metadata.mtime_nsec());
        let changed = time(metadata.ctime(), metadata.ctime_nsec());
        Self([mode, metadata.ino(), metadata.len(), modified, changed].map(u64::to_le_bytes))
    }

    /// Equal but for the inode's time, which replacing another hard link to the file moves.
    pub fn has_same_contents(&self, other: &Self) -> bool {
        self.0[..4] == other.0[..4]
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_flattened()
    }
}

/// Whether any write after `now` gives the file another stamp. Two writes within one tick of the
/// file system's clock get the same time, and some clocks tick only every two seconds.
pub(super) fn is_settled(metadata: &Metadata, now: Timestamp) -> bool {
    let tick = Duration::from_millis(if metadata.ctime_nsec() == 0 { 2000 } else { 20 });
    let changed = in_nanoseconds(metadata.ctime(), metadata.ctime_nsec());
    metadata.is_dir() || now.as_nanosecond().abs_diff(changed.into()) > tick.as_nanos()
}

fn in_nanoseconds(seconds: i64, nanoseconds: i64) -> i64 {
    (seconds.wrapping_mul(1_000_000_000)).wrapping_add(nanoseconds)
}

impl ToSql for Stamp {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        self.as_bytes().to_sql(assign)
    }
}

impl FromSql for Stamp {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let fields = value.as_blob()?.as_chunks::<8>().0.try_into();
        fields.map(Self).map_err(|_| FromSqlError::InvalidType)
    }
}
