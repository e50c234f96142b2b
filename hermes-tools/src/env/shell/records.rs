//! Reads what `supervise.sh` reports: the exit status after the output, and records on stderr.

use super::capture::Tail;

/// The most that a session's variables, functions and aliases may take. More is not kept.
const MAX_FIELD: usize = 2 << 20;
const MARK: u8 = 0x1e;

/// Splits standard output into the command's output and the status that follows it.
pub(super) struct StatusScanner {
    marker: Vec<u8>,
    /// Bytes that may be the start of the marker.
    held: Vec<u8>,
    status: Option<i32>,
}

impl StatusScanner {
    pub(super) fn new(id: &str) -> Self {
        Self { marker: [&[MARK], id.as_bytes(), b":"].concat(), held: Vec::new(), status: None }
    }

    pub(super) fn status(&self) -> Option<i32> {
        self.status
    }

    /// Returns the bytes that are now known to be the command's.
    pub(super) fn push(&mut self, mut bytes: Vec<u8>) -> Vec<u8> {
        if self.status.is_some() {
            return Vec::new();
        }
        if !self.held.is_empty() {
            self.held.append(&mut bytes);
            std::mem::swap(&mut self.held, &mut bytes);
        }
        if !bytes.contains(&MARK) {
            return bytes;
        }
        for at in (0..bytes.len()).filter(|&at| bytes[at] == MARK) {
            let rest = &bytes[at..];
            if !self.marker.starts_with(&rest[..rest.len().min(self.marker.len())]) {
                continue;
            }
            match rest.get(self.marker.len()..self.marker.len() + 3) {
                Some(digits) => {
                    self.status = Some(String::from_utf8_lossy(digits).parse().unwrap_or(-1));
                }
                None => self.held = rest.to_vec(),
            }
            return bytes[..at].to_vec();
        }
        bytes
    }
}

/// A session's state after a command.
pub(super) struct Saved {
    pub(super) folder: String,
    pub(super) script: Vec<u8>,
}

/// Collects the records, whose fields each end with a NUL. A client such as `ssh` may print
/// messages of its own between them.
pub(super) struct Records {
    id: String,
    field: Tail,
    expected: Expected,
    /// The process id and the path of the input pipe.
    pub(super) started: Option<(u32, String)>,
    pub(super) saved: Option<Saved>,
    pub(super) ended: bool,
}

enum Expected {
    Name,
    Pid,
    Fifo(u32),
    Folder,
    Script(String),
}

impl Records {
    pub(super) fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            field: Tail::new(MAX_FIELD),
            expected: Expected::Name,
            started: None,
            saved: None,
            ended: false,
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == 0) {
            self.field.push(piece.strip_suffix(b"\0").unwrap_or(piece));
            if piece.ends_with(b"\0") {
                let field = std::mem::replace(&mut self.field, Tail::new(MAX_FIELD));
                self.accept(&field);
            }
        }
    }

    fn accept(&mut self, field: &Tail) {
        let is = |name| field.bytes().ends_with(format!("{}:{name}", self.id).as_bytes());
        // A name always starts a record, as a command may be killed halfway through its own.
        self.expected = match std::mem::replace(&mut self.expected, Expected::Name) {
            _ if is("started") => Expected::Pid,
            _ if is("state") => Expected::Folder,
            _ if is("ended") => {
                self.ended = true;
                Expected::Name
            }
            Expected::Name => Expected::Name,
            Expected::Pid => Expected::Fifo(field.text().parse().unwrap_or(0)),
            Expected::Fifo(pid) => {
                self.started = Some((pid, field.text()));
                Expected::Name
            }
            Expected::Folder => Expected::Script(field.text()),
            Expected::Script(folder) => {
                match field.dropped() {
                    0 => self.saved = Some(Saved { folder, script: field.bytes().to_vec() }),
                    _ => tracing::warn!(
                        "a shell's variables and functions exceed 2 MB and are not kept"
                    ),
                }
                Expected::Name
            }
        };
    }

    /// The latest text that was no record, such as a client's error message.
    pub(super) fn noise(&self) -> String {
        match self.expected {
            Expected::Name => {
                hermes_types::text::preview(self.field.text().trim(), 1000).into_owned()
            }
            _ => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_is_found_however_the_stream_is_split() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let output: Vec<u8> =
                (0..random.usize(..30)).map(|_| b"\x1eab:1\n"[random.usize(..6)]).collect();
            let stream = [&output[..], b"\x1eabc:137late"].concat();
            let mut scanner = StatusScanner::new("abc");
            let pieces = stream.chunks(random.usize(1..12));
            let seen: Vec<u8> = pieces.flat_map(|piece| scanner.push(piece.to_vec())).collect();
            assert_eq!((seen, scanner.status()), (output, Some(137)));
        }
    }

    #[test]
    fn records_are_found_among_other_messages() {
        let stream =
            b"Warning: new host\nx:started\x0042\0/tmp/f\0x:state\0/a\nb\0export A=1\0x:ended\0";
        for size in 1..stream.len() {
            let mut records = Records::new("x");
            stream.chunks(size).for_each(|piece| records.push(piece));
            let saved = records.saved.unwrap();
            assert_eq!(records.started, Some((42, "/tmp/f".to_owned())));
            assert_eq!((&*saved.folder, &*saved.script), ("/a\nb", &b"export A=1"[..]));
            assert!(records.ended);
        }
    }

    #[test]
    fn a_state_that_was_cut_short_is_not_kept() {
        let mut records = Records::new("x");
        records.push(b"x:state\0/a\0export A=x:ended\0");
        assert!(records.ended && records.saved.is_none());
    }
}
