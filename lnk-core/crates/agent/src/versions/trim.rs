//! Keeping the store within its limits, by dropping the oldest changes.

use jiff::SignedDuration;

use super::store::{Result, Versions};
use crate::clock;

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Trimming reads the whole index, so it waits until a change is this much past its time.
const GRACE: SignedDuration = SignedDuration::from_hours(5 * 24);

const DROP_UNUSED_CHUNKS: &str = "DELETE FROM chunks WHERE hash NOT IN (
    SELECT value FROM
        (SELECT version FROM entries UNION ALL SELECT before FROM changes UNION ALL SELECT after FROM changes),
        json_each(version, '$.chunks'))";

impl Versions {
    /// The caller holds the lock.
    pub(super) fn trim(&self) -> Result<()> {
        let ago = |span: SignedDuration| (clock::now() - span).as_millisecond();
        let oldest = self.number("SELECT at_ms FROM scans ORDER BY id LIMIT 1", [])?;
        let is_overdue = oldest.is_some_and(|at| at < ago(KEPT_FOR + GRACE));
        if !is_overdue && !self.is_too_large()? {
            return Ok(());
        }
        let expired = self.number("SELECT max(id) FROM scans WHERE at_ms < ?", [ago(KEPT_FOR)])?;
        self.drop_through(expired.unwrap_or_default())?;
        let oldest_quarter =
            "SELECT id FROM scans ORDER BY id LIMIT 1 OFFSET (SELECT count(*) / 4 FROM scans)";
        while self.is_too_large()?
            && let Some(scan) = self.number(oldest_quarter, [])?
        {
            self.drop_through(scan)?;
        }
        let is_sparse =
            "SELECT 2 * freelist_count > page_count FROM pragma_freelist_count, pragma_page_count";
        if self.number(is_sparse, [])? == Some(1) {
            // It needs room on the disk. Failing this, the free pages are still used again.
            self.database.execute("VACUUM", []).ok();
        }
        Ok(())
    }

    fn is_too_large(&self) -> Result<bool> {
        let sql = "SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let bytes = self.number(sql, [])?.unwrap_or_default();
        Ok(bytes.unsigned_abs() > self.limits.store_bytes)
    }

    /// Drops the scans up to `last`, and the rest of their turns: half a turn would be undone as
    /// though it were the whole.
    fn drop_through(&self, mut last: i64) -> Result<()> {
        let sql = "SELECT max(scan) FROM causes
            WHERE scan > ?1 AND turn IN (SELECT turn FROM causes WHERE scan <= ?1)";
        while let Some(later) = self.number(sql, [last])? {
            last = later;
        }
        Ok(self.database.transact(|connection| {
            connection.execute("DELETE FROM scans WHERE id <= ?", [last])?;
            connection.execute("DELETE FROM causes WHERE scan <= ?", [last])?;
            connection.execute("DELETE FROM changes WHERE scan <= ?", [last])?;
            connection.execute(DROP_UNUSED_CHUNKS, []).map(drop)
        })?)
    }
}
