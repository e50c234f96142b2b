//! Cuts a response body into JSON payloads, wherever the network split it.
//!
//! The first byte tells the framing, since servers mislabel it: server-sent events, or JSON
//! objects one after another (a plain reply, NDJSON, or an array).

use crate::ProviderError;

/// The most bytes in one line, event or JSON object.
pub(crate) const MAX_EVENT_BYTES: usize = 16 << 20;
/// The most bytes in one response.
const MAX_BODY_BYTES: usize = 256 << 20;
/// How much of a body is kept to explain one that holds no payload.
const HEAD_BYTES: usize = 2048;

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Undecided,
    Events,
    Objects,
}

/// Receives an event's name, which may be empty, and its data.
pub(crate) trait OnPayload: FnMut(&str, &str) -> Result<(), ProviderError> {}
impl<F: FnMut(&str, &str) -> Result<(), ProviderError>> OnPayload for F {}

#[derive(Default)]
pub(crate) struct Framer {
    mode: Mode,
    received: usize,
    head: Vec<u8>,
    /// The unfinished line or object.
    partial: Vec<u8>,
    after_cr: bool,
    name: String,
    data: Vec<u8>,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Framer {
    pub(crate) fn push(
        &mut self,
        mut bytes: &[u8],
        on: &mut impl OnPayload,
    ) -> Result<(), ProviderError> {
        self.received += bytes.len();
        if self.received > MAX_BODY_BYTES {
            return Err(too_long("the reply", MAX_BODY_BYTES));
        }
        if self.mode == Mode::Undecided {
            let is_lead = |byte: &u8| byte.is_ascii_whitespace() || b"\xef\xbb\xbf".contains(byte);
            bytes = &bytes[bytes.iter().take_while(|byte| is_lead(byte)).count()..];
            self.mode = match bytes.first() {
                None => return Ok(()),
                Some(b'{' | b'[') => Mode::Objects,
                Some(_) => Mode::Events,
            };
        }
        self.head.extend_from_slice(&bytes[..bytes.len().min(HEAD_BYTES - self.head.len())]);
        if self.mode == Mode::Objects { self.objects(bytes, on) } else { self.lines(bytes, on) }
    }

    /// Hands on a last event that lacks its blank line, unless it was cut short.
    pub(crate) fn finish(&mut self, on: &mut impl OnPayload) -> Result<(), ProviderError> {
        if self.mode != Mode::Events {
            return Ok(());
        }
        let line = std::mem::take(&mut self.partial);
        self.line(&line, on)?;
        let is_whole = self.data.trim_ascii() == b"[DONE]"
            || serde_json::from_slice::<serde::de::IgnoredAny>(&self.data).is_ok();
        if is_whole { self.line(b"", on) } else { Ok(()) }
    }

    /// The start of the body.
    pub(crate) fn head(&self) -> &[u8] {
        &self.head
    }

    fn lines(&mut self, mut bytes: &[u8], on: &mut impl OnPayload) -> Result<(), ProviderError> {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else {
                return append(&mut self.partial, bytes);
            };
            self.after_cr = bytes[end] == b'\r';
            if self.partial.is_empty() {
                self.line(&bytes[..end], on)?;
            } else {
                let mut line = std::mem::take(&mut self.partial);
                append(&mut line, &bytes[..end])?;
                self.line(&line, on)?;
            }
            bytes = &bytes[end + 1..];
        }
        Ok(())
    }

    fn line(&mut self, line: &[u8], on: &mut impl OnPayload) -> Result<(), ProviderError> {
        if line.is_empty() {
            if !self.data.is_empty() {
                deliver(&self.name, self.data.trim_ascii(), on)?;
            }
            self.name.clear();
            self.data.clear();
        } else if let Some(data) = line.strip_prefix(b"data:") {
            append(&mut self.data, data)?;
            self.data.push(b'\n');
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.name.clear();
            self.name.push_str(&String::from_utf8_lossy(name.trim_ascii()));
        }
        Ok(())
    }

    fn objects(&mut self, bytes: &[u8], on: &mut impl OnPayload) -> Result<(), ProviderError> {
        let mut start = 0;
        for (at, &byte) in bytes.iter().enumerate() {
            match byte {
                b'{' if self.depth == 0 => (start, self.depth) = (at, 1),
                _ if self.depth == 0 => {}
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' => self.depth += 1,
                b'}' => {
                    self.depth -= 1;
                    if self.depth == 0 {
                        append(&mut self.partial, &bytes[start..=at])?;
                        deliver("", &self.partial, on)?;
                        self.partial.clear();
                    }
                }
                _ => {}
            }
        }
        if self.depth > 0 { append(&mut self.partial, &bytes[start..]) } else { Ok(()) }
    }
}

fn deliver(name: &str, data: &[u8], on: &mut impl OnPayload) -> Result<(), ProviderError> {
    match str::from_utf8(data) {
        Ok(data) => on(name, data),
        Err(_) => on(name, &String::from_utf8_lossy(data)),
    }
}

fn append(buffer: &mut Vec<u8>, bytes: &[u8]) -> Result<(), ProviderError> {
    if buffer.len() + bytes.len() > MAX_EVENT_BYTES {
        return Err(too_long("one event of the reply", MAX_EVENT_BYTES));
    }
    buffer.extend_from_slice(bytes);
    Ok(())
}

fn too_long(what: &str, limit: usize) -> ProviderError {
    ProviderError::transport(format!("{what} is over the limit of {} MiB", limit >> 20))
        .with_transient(false)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn payloads<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
        let mut seen = Vec::new();
        let mut on = |name: &str, data: &str| {
            seen.push(format!("{name}|{data}"));
            Ok(())
        };
        let mut framer = Framer::default();
        for chunk in chunks {
            framer.push(chunk, &mut on).unwrap();
        }
        framer.finish(&mut on).unwrap();
        seen
    }

    #[test]
    fn events_are_read_with_any_line_end() {
        let body = "\u{feff}: hi\n\nevent: a\nid: 1\ndata:{\"x\":\ndata:\"界\"}\n\nretry: 5\n\ndata: [DONE]";
        for end in ["\n", "\r\n", "\r"] {
            let body = body.replace('\n', end);
            assert_eq!(payloads(body.as_bytes().chunks(1)), ["a|{\"x\":\n\"界\"}", "|[DONE]"]);
        }
        assert!(payloads([&b"data: {\"cut\": "[..]]).is_empty());
    }

    #[test]
    fn objects_are_read_from_lines_and_arrays() {
        for body in [r#"[{"a":"}\"{"},{"b":{}}]"#, "{\"a\":\"}\\\"{\"}\r\n{\"b\":{}}\n{\"cut"] {
            assert_eq!(payloads(body.as_bytes().chunks(1)), [r#"|{"a":"}\"{"}"#, r#"|{"b":{}}"#]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_split_changes_the_payloads(
            body in r#"(data:|event:|\r|\n|\n\n|[{}\["\\ :a界]){0,60}"#,
            size in 1..9usize,
        ) {
            prop_assert_eq!(payloads(body.as_bytes().chunks(size)), payloads([body.as_bytes()]));
        }
    }
}
