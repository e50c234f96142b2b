//! The files in `tests/homes/`. An archive holds a user's folder: `.hermes` and `work`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::support::Sandbox;

const MAX_BYTES: usize = 300_000;

/// The kept files whose names end so, the oldest release first.
pub(super) fn kept(ending: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/homes");
    let versioned = |path: PathBuf| {
        let version = path.file_name()?.to_str()?.strip_suffix(ending)?.split('.');
        let version = version.map(|number| number.parse::<u32>().expect("a name like 1.2.3"));
        Some((version.collect::<Vec<_>>(), path))
    };
    let paths = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let mut found: Vec<_> = paths.filter_map(versioned).collect();
    assert!(!found.is_empty(), "{} has no *{ending}", folder.display());
    found.sort();
    found.into_iter().map(|(_, path)| path).collect()
}

pub(super) fn load(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

pub(super) fn save(path: &Path, bytes: &[u8]) {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).unwrap();
    let compressed = encoder.finish().unwrap();
    assert!(compressed.len() < MAX_BYTES, "{} bytes is too large to keep", compressed.len());
    let file = File::create_new(path);
    let mut file = file.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    file.write_all(&compressed).unwrap();
}

pub(super) fn pack(sandbox: &Sandbox) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    // No owners, and times long past, so that a fresh home's files are as old as a kept one's.
    tar.mode(tar::HeaderMode::Deterministic);
    tar.sparse(false);
    tar.append_dir_all(".hermes", sandbox.home()).unwrap();
    tar.append_dir_all("work", sandbox.work()).unwrap();
    tar.into_inner().unwrap()
}

pub(super) fn unpack(tar: &[u8]) -> Sandbox {
    let sandbox = Sandbox::new();
    tar::Archive::new(tar).unpack(sandbox.user()).unwrap();
    sandbox
}

/// The paths of the home's files.
pub(super) fn files(tar: &[u8]) -> Vec<String> {
    let mut tar = tar::Archive::new(tar);
    let entries = tar.entries().unwrap().map(Result::unwrap);
    let files = entries.filter(|entry| entry.header().entry_type().is_file());
    let paths = files.map(|file| file.path().unwrap().display().to_string());
    paths.filter_map(|path| Some(path.strip_prefix(".hermes/")?.to_owned())).collect()
}
