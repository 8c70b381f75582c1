//! The data folder, which only its owner can read and only one server can use.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use penstock_protocol::api::Role;

use crate::{access::new_token, db::Db, quota};

/// How the name of a file starts while it is being made.
pub const UNFINISHED_FILE: &str = ".penstock-unfinished-";

pub struct Folder {
    path: PathBuf,
    /// The system releases it when the process ends, however that happens.
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let shown = path.display();
        let lock = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .and_then(|()| private_file().create(true).open(path.join("lock")))
            .with_context(|| format!("cannot write to the data folder {shown} (see --data)"))?;
        match lock.try_lock() {
            Ok(()) => {
                remove_unfinished_files(path);
                Ok(Self { path: path.to_owned(), _lock: lock })
            }
            Err(TryLockError::WouldBlock) => {
                bail!("another server is using {shown}; stop it, or choose another --data")
            }
            Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {shown}")),
        }
    }

    /// Blocks. It must come before the quota store opens, which a backup may hold the counts of.
    pub fn open_database(&self) -> anyhow::Result<Db> {
        let db = Db::open(&self.path.join("penstock.db"))?;
        db.unpack_quota(&self.path.join(quota::FILE_NAME))?;
        Ok(db)
    }

    pub fn token_file(&self, role: Role) -> PathBuf {
        self.path.join(format!("{role}.token"))
    }

    /// Makes the token if it does not exist yet.
    pub fn token(&self, role: Role) -> anyhow::Result<String> {
        let path = self.token_file(role);
        let saved = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            other => other.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let saved = saved.trim_start_matches('\u{feff}').trim();
        if !saved.is_empty() {
            return Ok(saved.to_owned());
        }
        let token = new_token();
        write_whole(&path, |file| writeln!(file, "{token}"))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(token)
    }
}

/// A server that was killed while it made one leaves it behind.
fn remove_unfinished_files(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(UNFINISHED_FILE) {
            let _harmless = fs::remove_file(entry.path());
        }
    }
}

/// The file is private, and appears only once all of it is on disk.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::with_prefix_in(UNFINISHED_FILE, folder)?;
    write(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}
