use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Component, Path, PathBuf};

use flate2::read::GzDecoder;
use tempfile::TempDir;

use super::snapshot::write_new;
use crate::HomeError;

const MAX_FILES: usize = 500_000;
const MAX_BYTES: u64 = 32 << 30;
/// Real data packs some ten times; only filler reaches hundreds.
const MAX_GROWTH: u64 = 200;
const ALWAYS_ALLOWED_BYTES: u64 = 256 << 20;
const SIGNS_OF_A_HOME: &[&str] =
    &["config.yaml", ".env", "state.db", "SOUL.md", "memories", "skills", "cron"];

/// A home taken out of an archive. It is removed again on drop, unless it was moved away.
pub(crate) struct Unpacked {
    staging: TempDir,
    /// The folder that the archive kept the home in, if it did.
    pub top: Option<String>,
    pub notes: Vec<String>,
    files: usize,
    bytes_left: u64,
}

/// Unpacks a zip or tar.gz file into a new folder within `parent`.
pub(crate) fn unpack(archive: &Path, parent: &Path) -> Result<Unpacked, HomeError> {
    let refuse = |problem: &dyn std::fmt::Display| {
        HomeError::invalid(format!("cannot import {}: {problem}", archive.display()))
    };
    if !archive.is_file() {
        return Err(refuse(&"there is no such file"));
    }
    let unreadable = |error| HomeError::io("read", archive, error);
    let mut file = File::open(archive).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    let mut magic = [0; 2];
    if file.read_exact(&mut magic).is_err() || ![*b"PK", [0x1F, 0x8B]].contains(&magic) {
        return Err(refuse(&"it is neither a zip nor a tar.gz file"));
    }
    file.rewind().map_err(unreadable)?;

    hermes_files::create_private_dir(parent).map_err(HomeError::file)?;
    let staging = tempfile::Builder::new().prefix(".hermes-").tempdir_in(parent);
    let mut unpacked = Unpacked {
        staging: staging.map_err(|error| HomeError::io("write to", parent, error))?,
        top: None,
        notes: Vec::new(),
        files: 0,
        bytes_left: size.saturating_mul(MAX_GROWTH).clamp(ALWAYS_ALLOWED_BYTES, MAX_BYTES),
    };
    let file = BufReader::new(file);
    let result = if magic == *b"PK" { unpacked.read_zip(file) } else { unpacked.read_tar(file) };
    result.map_err(|error| refuse(&error))?;

    let is_home = |path: &Path| SIGNS_OF_A_HOME.iter().any(|name| path.join(name).exists());
    if !is_home(&unpacked.path()) {
        let entries = unpacked.path().read_dir().into_iter().flatten().flatten();
        let homes: Vec<_> = entries.filter(|entry| is_home(&entry.path())).collect();
        let [only] = &homes[..] else {
            return Err(refuse(
                &"it does not hold one Hermes home (a config.yaml, .env or state.db)",
            ));
        };
        unpacked.top = Some(only.file_name().to_string_lossy().into());
    }
    Ok(unpacked)
}

impl Unpacked {
    pub(crate) fn path(&self) -> PathBuf {
        let mut path = self.staging.path().join("home");
        path.extend(&self.top);
        path
    }

    fn read_zip(&mut self, file: impl Read + Seek) -> io::Result<()> {
        let mut zip = zip::ZipArchive::new(file)?;
        for index in 0..zip.len() {
            let mut entry = zip.by_index(index)?;
            let name = PathBuf::from(entry.name()?.replace('\\', "/"));
            let mode = entry.unix_mode().unwrap_or(0);
            if !entry.is_dir() {
                self.add(&name, entry.is_file(), mode, &mut entry)?;
            }
        }
        Ok(())
    }

    fn read_tar(&mut self, file: impl Read) -> io::Result<()> {
        let mut tar = tar::Archive::new(GzDecoder::new(file).take(self.bytes_left));
        for entry in tar.entries()? {
            let mut entry = entry?;
            let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
            if !kind.is_dir() && !kind.is_pax_global_extensions() {
                self.add(&name, kind.is_file(), entry.header().mode()?, &mut entry)?;
            }
        }
        // The checksum comes last.
        let mut rest = tar.into_inner();
        io::copy(&mut rest, &mut io::sink())?;
        if rest.limit() == 0 { Err(too_large()) } else { Ok(()) }
    }

    fn add(
        &mut self,
        name: &Path,
        is_file: bool,
        mode: u32,
        contents: &mut dyn Read,
    ) -> io::Result<()> {
        if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(io::Error::other(format!("`{}` points outside the home", name.display())));
        }
        self.files += 1;
        if self.files > MAX_FILES {
            return Err(io::Error::other(format!("it holds more than {MAX_FILES} files")));
        }
        if !is_file {
            self.notes.push(format!("left out {}: not a regular file", name.display()));
            return Ok(());
        }
        let mut contents = contents.take(self.bytes_left);
        let written = write_new(&self.path().join(name), &mut contents, mode & 0o100 != 0);
        self.bytes_left -= written.map_err(io::Error::other)?;
        if self.bytes_left == 0 { Err(too_large()) } else { Ok(()) }
    }
}

fn too_large() -> io::Error {
    io::Error::other(format!(
        "it unpacks to over {MAX_GROWTH} times its size, or over {} GiB",
        MAX_BYTES >> 30
    ))
}
