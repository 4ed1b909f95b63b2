//! Opens or creates a store's SQLite file, checks its integrity, and migrates it.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
#[cfg(unix)]
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use crate::day_rows;
use crate::error::{Error, Result};
use crate::migrations::{self, APPLICATION_ID, STORE_VERSION, read_store_version};
use crate::sql::{get_setting, has_counted_logs, query_column, set_setting};

/// The offset of the application id in SQLite's file header.
const APPLICATION_ID_OFFSET: usize = 68;
/// How long to wait for a lock that another process holds.
const BUSY_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_OPEN_ATTEMPTS: usize = 5;
/// The setting that prevents the creator of an empty store from deleting it. Its value is the id of
/// the other process that opened the store.
const SHARED_KEY: &str = "opened_by";

/// An open store. Its schema is always that of the current store version.
pub struct Store {
    pub(crate) connection: Connection,
    /// The canonical path of the file.
    pub(crate) path: PathBuf,
    /// Whether opening this handle created the file.
    is_new: bool,
}

impl Store {
    /// Opens an existing store for writing. An older version is migrated in place.
    pub fn open(path: &Path) -> Result<Self> {
        let mut store = Self::connect(path)?;
        store.check_and_migrate()?;
        Ok(store)
    }

    /// Like [`Self::open`], but creates a missing store, which only its owner can read.
    ///
    /// It also verifies every day record, so that nothing is added to a corrupt store.
    pub fn open_or_create(path: &Path) -> Result<Self> {
        // The creator can discard the file until this process has marked it as shared.
        let mut remaining_attempts = MAX_OPEN_ATTEMPTS;
        loop {
            remaining_attempts -= 1;
            match Self::try_open_or_create(path) {
                Err(Error::NotFound | Error::Io(_) | Error::Sqlite(_))
                    if remaining_attempts > 0 => {}
                result => return result,
            }
        }
    }

    fn try_open_or_create(path: &Path) -> Result<Self> {
        let mut options = File::options();
        #[cfg(unix)]
        options.mode(0o600);
        let is_new = match options.write(true).create_new(true).open(path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            created => created.map(drop).is_ok(),
        };
        let mut store = Self {
            is_new,
            ..Self::connect(path)?
        };
        if read_store_version(&store.connection)? == 0 {
            // An empty file may have existed already, with wider permissions.
            #[cfg(unix)]
            fs::set_permissions(&store.path, PermissionsExt::from_mode(0o600))?;
            store.migrate()?;
        }
        store.check_and_migrate()?;
        day_rows::verify_records(&store.connection)?;
        if !is_new && !has_counted_logs(&store.connection)? {
            // SQLite rejects this write if the file has been deleted since it was opened.
            set_setting(
                &store.connection,
                SHARED_KEY,
                &std::process::id().to_string(),
            )?;
        }
        Ok(store)
    }

    /// Opens an existing store without modifying its file. All reads see one consistent state.
    ///
    /// A store of the current version is read in place, and writers wait until the handle is
    /// dropped. An older one is read from a migrated temporary copy.
    pub fn open_for_reading(path: &Path) -> Result<Self> {
        let mut store = Self::connect(path)?;
        store.begin_read()?;
        let version = read_store_version(&store.connection)?;
        if version == STORE_VERSION {
            store.check_unchecksummed_tables()?;
        } else {
            store.check_integrity()?;
            let to_copy_error = |error| match error {
                Error::Sqlite(cause) => Error::TemporaryCopy {
                    version,
                    cause: cause.to_string(),
                },
                error => error,
            };
            store.switch_to_migrated_copy().map_err(to_copy_error)?;
        }
        Ok(store)
    }

    /// Makes all reads see one consistent state. Other writers wait until this handle writes or is
    /// dropped.
    pub fn begin_read(&self) -> Result<()> {
        Ok(self.connection.execute_batch("BEGIN")?)
    }

    /// Deletes the file if this handle created it, no log has been counted, and no other writer has
    /// opened it. Call it after a failed command.
    pub fn discard_if_new(mut self) -> Result<()> {
        if self.is_new {
            let path = self.path.clone();
            let transaction = self.begin_write()?;
            if !has_counted_logs(&transaction)? && get_setting(&transaction, SHARED_KEY)?.is_none()
            {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Whether the regular file at `path` is a store of any version. This process must not have
    /// that store open, because closing the file releases its POSIX locks.
    pub fn has_store_header(path: &Path) -> bool {
        read_header(path).is_ok_and(|header| has_application_id(&header))
    }

    /// Takes the write lock at once, so that what the transaction reads is still valid at commit.
    pub(crate) fn begin_write(&mut self) -> Result<Transaction<'_>> {
        // SQLite does not wait for a lock when it upgrades a read transaction.
        if !self.connection.is_autocommit() {
            self.connection.execute_batch("COMMIT")?;
        }
        Ok(self
            .connection
            .transaction_with_behavior(TransactionBehavior::Immediate)?)
    }

    fn connect(path: &Path) -> Result<Self> {
        let path = fs::canonicalize(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::NotFound,
            _ => error.into(),
        })?;
        if !path.is_file() {
            return Err(Error::NotAStore);
        }
        // SQLite may write to a database just by opening it, so check the header without SQLite.
        let header = read_header(&path)?;
        if !header.is_empty() && !has_application_id(&header) {
            return Err(Error::NotAStore);
        }
        Ok(Self {
            connection: open_connection(&path)?,
            path,
            is_new: false,
        })
    }

    /// Rejects an empty, newer or structurally corrupt file. Returns the store version.
    fn check_integrity(&self) -> Result<usize> {
        let version = read_store_version(&self.connection)?;
        if version == 0 {
            return Err(Error::NotFound);
        }
        self.run_quick_check("1")?;
        Ok(version)
    }

    /// Skips the two largest tables, whose rows are verified by their checksums when they are read.
    fn check_unchecksummed_tables(&self) -> Result<()> {
        let query = "SELECT quote(name) FROM sqlite_schema
                     WHERE type = 'table' AND name NOT IN ('tallies', 'address_evidence')";
        for table in query_column::<String>(&self.connection, query, [])? {
            self.run_quick_check(&table)?;
        }
        // Days are found through an index, so a damaged one could hide them.
        let query = "SELECT (SELECT count(day) FROM tallies NOT INDEXED)
                         = (SELECT count(*) FROM tallies WHERE day >= '')";
        match self.connection.query_row(query, [], |row| row.get(0))? {
            true => Ok(()),
            false => Err(Error::corrupt("the table tallies disagrees with its index")),
        }
    }

    /// `argument` is the maximum number of errors, or the quoted name of the only table to check.
    fn run_quick_check(&self, argument: &str) -> Result<()> {
        let query = format!("PRAGMA quick_check({argument})");
        let check_result: String = self.connection.query_row(&query, [], |row| row.get(0))?;
        match check_result.lines().last() {
            Some("ok") => Ok(()),
            problem => Err(Error::corrupt(problem.unwrap_or_default())),
        }
    }

    /// Migrates an older store, unless it fails an integrity check.
    fn check_and_migrate(&mut self) -> Result<()> {
        if self.check_integrity()? < STORE_VERSION {
            day_rows::verify_checksums(&self.connection)?;
            self.migrate()?;
        }
        migrations::vacuum_if_needed(&self.connection)
    }

    fn migrate(&mut self) -> Result<()> {
        let transaction = self.begin_write()?;
        migrations::apply_pending(&transaction)?;
        Ok(transaction.commit()?)
    }

    /// Replaces the connection, which must be in a read transaction, with one to a migrated copy.
    fn switch_to_migrated_copy(&mut self) -> Result<()> {
        const ALL_PAGES: i32 = -1;
        // For an empty path, SQLite creates a private temporary database and deletes it on close.
        let mut copy = open_connection(Path::new(""))?;
        if Backup::new(&self.connection, &mut copy)?.step(ALL_PAGES)? != StepResult::Done {
            return Err(Error::Busy);
        }
        self.connection = copy;
        self.migrate()?;
        self.begin_read()
    }
}

/// Reads the file up to the end of the application id.
fn read_header(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut header = Vec::new();
    File::open(path)?
        .take((APPLICATION_ID_OFFSET + APPLICATION_ID.len()) as u64)
        .read_to_end(&mut header)?;
    Ok(header)
}

fn has_application_id(header: &[u8]) -> bool {
    header.get(APPLICATION_ID_OFFSET..) == Some(&APPLICATION_ID)
}

fn open_connection(path: &Path) -> Result<Connection> {
    // Even a reader needs write access, to roll back the journal of a killed process. SQLite falls
    // back to read-only mode if the file is write-protected.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA trusted_schema = OFF")?;
    Ok(connection)
}

#[cfg(all(test, unix))]
mod tests {
    use crawltally_model::Severity;

    use super::*;
    use crate::announced::AnnouncedFinding;

    #[test]
    fn new_store_is_discarded_unless_another_writer_opened_it() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("crawl.db");
        let open_store = || Store::open_or_create(&path).unwrap();
        open_store().discard_if_new().unwrap();
        assert!(!path.exists());
        let (creator, mut writer) = (open_store(), open_store());
        creator.discard_if_new().unwrap();
        assert!(path.exists());
        let finding = AnnouncedFinding {
            severity: Severity::Info,
            id: "impostor".into(),
            bot: None,
            host: None,
            episode: None,
        };
        writer
            .record_announced("", &[(finding, Default::default())])
            .unwrap();
    }
}
