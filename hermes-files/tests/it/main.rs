//! Reading, locking and writing real files.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;

use hermes_files::*;
use proptest::prelude::*;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn format(encoding: Encoding, bom: bool, crlf: bool) -> TextFormat {
    let mut format = TextFormat::default();
    (format.encoding, format.bom, format.crlf) = (encoding, bom, crlf);
    format
}

#[test]
fn every_unicode_format_reads_the_same_and_is_written_back_the_same() {
    for text in ["name: café\nmore: 1\n", "你好，世界\n再见\n", "Привет мир\n"] {
        for encoding in [Encoding::Utf8, Encoding::Utf16Le, Encoding::Utf16Be] {
            for (bom, crlf) in [(false, false), (false, true), (true, false), (true, true)] {
                let format = format(encoding, bom, crlf);
                let read = decode(&format.encode(text));
                assert_eq!(
                    (read.as_str(), read.format(), read.is_guessed()),
                    (text, format, false)
                );
            }
        }
    }
}

#[test]
fn legacy_bytes_are_guessed_and_nothing_is_lost_on_the_way_back() {
    let read = decode(b"caf\xE9 \x80");
    assert_eq!((read.as_str(), read.is_guessed()), ("café €", true));
    assert_eq!(read.format().encode("café €"), b"caf\xE9 \x80");
    assert_eq!(read.format().encode("café 你"), "café 你".as_bytes());
    assert_eq!(decode(b"\xE4\xBD\xA0 caf\xE9").as_str(), "你 café");
}

#[test]
fn a_lone_cr_ends_a_line_only_where_nothing_else_does() {
    assert_eq!(decode(b"a: 1\rb: 2\r").as_str(), "a: 1\nb: 2\n");
    assert_eq!(decode(b"10%\r20%\n").as_str(), "10%\r20%\n");
}

#[test]
fn binary_data_is_not_taken_for_utf16() {
    assert!(decode(b"\x7FELF\x02\x01\x01\0\0\0\0\0").looks_binary());
    assert!(decode(b"some text\0with a stray NUL").looks_binary());
}

#[test]
fn reads_refuse_what_is_too_large_or_not_a_file() {
    let dir = tempfile::tempdir().unwrap();
    let (file, pipe) = (dir.path().join("file"), dir.path().join("pipe"));
    assert!(read_text_if_exists(&file, 4).unwrap().is_none());
    fs::write(&file, "12345").unwrap();
    assert_eq!(read_text(&file, 5).unwrap().as_str(), "12345");
    assert_eq!(read_text(&file, 4).unwrap_err().kind(), FileErrorKind::TooLarge);
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    assert_eq!(read_text_if_exists(&pipe, 4).unwrap_err().kind(), FileErrorKind::NotAFile);
    assert!(write_atomic(&pipe, "x").is_err());
}

#[test]
fn writes_go_through_links_and_keep_modes() {
    let dir = tempfile::tempdir().unwrap();
    let (link, real) = (dir.path().join("link"), dir.path().join("new/real"));
    symlink("new/real", &link).unwrap();
    write_atomic(&link, "one").unwrap();
    assert_eq!((mode(&real), mode(real.parent().unwrap())), (0o600, 0o700));

    fs::set_permissions(&real, fs::Permissions::from_mode(0o644)).unwrap();
    write_atomic(&link, "two").unwrap();
    assert!(link.is_symlink());
    assert_eq!((fs::read_to_string(&real).unwrap().as_str(), mode(&real)), ("two", 0o644));
}

#[test]
#[ignore = "needs root"]
fn a_rewrite_keeps_the_owner_and_the_group() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("file");
    fs::write(&file, "old").unwrap();
    chown(&file, Some(1234), Some(5678)).unwrap();
    write_atomic(&file, "new").unwrap();
    let kept = fs::metadata(&file).unwrap();
    assert_eq!((kept.uid(), kept.gid()), (1234, 5678));
}

#[test]
fn only_our_own_temporary_files_count_as_left_aside() {
    assert!(is_left_aside(".hermes-a1B2c3.tmp"));
    for name in [".hermes-notes", "draft.tmp", "my.hermes-1.tmp", ".hermes.md"] {
        assert!(!is_left_aside(name), "{name}");
    }
}

#[test]
fn locked_updates_are_never_lost() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("tally");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let _lock = FileLock::beside(&path).unwrap();
                assert!(FileLock::try_acquire(dir.path().join("tally.lock")).unwrap().is_none());
                let old = read_text_if_exists(&path, 99).unwrap().unwrap_or_default();
                write_atomic(&path, old.into_string() + "x").unwrap();
            });
        }
    });
    assert_eq!(fs::read_to_string(&path).unwrap(), "x".repeat(8));
}

#[test]
fn a_line_that_was_appended_in_utf16_joins_the_rest() {
    for head in ["A=1\r\n", "A=é1\r\n\n", "A long note with no line end"] {
        for mark in ["", "\u{feff}"] {
            let tail = format!("{mark}B=界 two\r\n");
            let tail = tail.encode_utf16().flat_map(u16::to_le_bytes);
            let read = decode(&Vec::from_iter(head.bytes().chain(tail)));
            assert_eq!(read.as_str(), head.replace('\r', "") + "B=界 two\n");
            assert!(read.is_guessed() && read.format().encoding == Encoding::Utf8);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn bytes_that_needed_no_guess_survive_a_round_trip(bytes: Vec<u8>) {
        let read = decode(&bytes);
        if !read.is_guessed() || read.format().encoding == Encoding::Windows1252 {
            prop_assert_eq!(read.format().encode_verbatim(read.verbatim()), bytes);
        }
    }
}
