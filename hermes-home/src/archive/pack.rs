use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use flate2::write::GzEncoder;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::Copied;
use super::snapshot::{each_file, is_executable};
use crate::{HomeError, HomeErrorKind};

/// The two formats of the original.
pub(crate) enum Format<'a> {
    Zip,
    /// With everything inside one folder of this name.
    TarGz(&'a str),
}

/// Writes a new archive with mode 0600. It appears whole or not at all.
pub(crate) fn pack(
    root: &Path,
    wanted: &dyn Fn(&Path) -> bool,
    format: Format<'_>,
    archive: &Path,
) -> Result<Copied, HomeError> {
    let failed = |error| HomeError::io("write", archive, error);
    if archive.exists() {
        let message = format!("{} exists already; choose another name", archive.display());
        return Err(HomeError::new(HomeErrorKind::AlreadyExists, message));
    }
    let target = std::path::absolute(archive).map_err(failed)?;
    let folder = target.parent().unwrap_or(&target);
    let aside = tempfile::Builder::new().prefix(".hermes-").tempfile_in(folder).map_err(failed)?;
    let mut out = BufWriter::new(aside.as_file());
    let mode = |file: &File| if is_executable(file) { 0o700 } else { 0o600 };

    let copied = match format {
        Format::Zip => {
            let mut zip = ZipWriter::new(&mut out);
            let copied = each_file(root, wanted, &mut |relative, mut file| {
                let options = SimpleFileOptions::default()
                    .compression_method(CompressionMethod::Deflated)
                    .large_file(file.metadata().map_err(failed)?.len() >= 1 << 31)
                    .unix_permissions(mode(&file));
                zip.start_file_from_path(relative, options)
                    .map_err(|error| failed(error.into()))?;
                io::copy(&mut file, &mut zip).map(drop).map_err(failed)
            })?;
            zip.finish().map_err(|error| failed(error.into()))?;
            copied
        }
        Format::TarGz(top) => {
            let mut tar =
                tar::Builder::new(GzEncoder::new(&mut out, flate2::Compression::default()));
            let copied = each_file(root, wanted, &mut |relative, file| {
                let metadata = file.metadata().map_err(failed)?;
                let mut header = tar::Header::new_gnu();
                header.set_metadata(&metadata);
                header.set_mode(mode(&file));
                // The header fixes the size, even if the file is appended to or cut meanwhile.
                let contents = file.chain(io::repeat(0)).take(metadata.len());
                tar.append_data(&mut header, Path::new(top).join(relative), contents)
                    .map_err(failed)
            })?;
            tar.into_inner().and_then(GzEncoder::finish).map_err(failed)?;
            copied
        }
    };
    out.flush().and_then(|()| aside.as_file().sync_all()).map_err(failed)?;
    drop(out);
    aside.persist(target).map_err(|failure| failed(failure.error))?;
    Ok(copied)
}
