//! `read_file`.

use std::fmt::Write;
use std::time::Duration;

use hermes_files::{Encoding, decode};
use hermes_types::text::preview;
use hermes_types::{Image, ToolContext, ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Files;
use crate::{CommandEnd, Shell, ShellCommand};

/// A file up to this size is fetched whole. Of a larger one, only the page is.
const WHOLE: usize = 5 << 20;
const PAGE_BYTES: usize = 1 << 20;
const MAX_LINES: usize = 2000;
const MAX_LINE_CHARS: usize = 2000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    path: String,
    /// First line, from 1.
    offset: Option<i64>,
    /// Number of lines.
    limit: Option<i64>,
}

impl Files {
    pub(super) async fn read_file(
        &self,
        Arguments { path, offset, limit }: Arguments,
        context: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let first = count("offset", offset)?.unwrap_or(1).max(1);
        let limit = count("limit", limit)?.filter(|&limit| limit > 0).unwrap_or(500).min(MAX_LINES);
        let shell = self.shells.of(context).await?;
        let path = self.readable(&shell, &path).await?;
        let bytes = shell.read(&path, 0, WHOLE + 2).await?;
        let is_whole = bytes.len() <= WHOLE;
        let size = match is_whole {
            true => bytes.len() as u64,
            false => shell.stat(&path).await?.map_or(0, |info| info.size),
        };

        let text = decode(if is_whole { &bytes } else { &bytes[..8192] });
        let is_image = Image::from_bytes(&bytes[..bytes.len().min(16)]).is_some();
        if is_image || text.looks_binary() {
            let mut result = json!({"file_size": size, "is_binary": true, "is_image": is_image});
            if let Some(image) = Image::from_bytes(&bytes).filter(|_| is_whole) {
                return Ok(ToolOutput::from(result).with_image(image));
            }
            result["error"] = json!(match is_image {
                true => "The image is over 5 MB. Make a smaller copy and read that.",
                false =>
                    "This is not text. Examine it with a command, such as `file` or `xxd | head`.",
            });
            return Ok(ToolOutput::from(result).failed());
        }

        let (page, total) = if is_whole {
            let total = text.as_str().lines().count();
            (self.page(without_keys(text.as_str()).skip(first - 1), first, limit), Some(total))
        } else if matches!(text.format().encoding, Encoding::Utf16Le | Encoding::Utf16Be) {
            return Err(ToolError::failed(
                "A UTF-16 file over 5 MB must be converted with `iconv` first.",
            ));
        } else {
            let lines = lines_from(&shell, &path, first, context).await?;
            let mut page = self.page(without_keys(&lines.text), first, limit);
            page.more |= lines.more;
            (page, None)
        };
        if page.lines == 0 && first > 1 {
            let lines = total.map_or("fewer lines".into(), |total| format!("{total} lines"));
            return Err(ToolError::invalid_arguments(format!(
                "`offset` is {first}, but the file has {lines}."
            )));
        }
        let mut result = json!({
            "content": page.text, "total_lines": total, "file_size": size,
            "truncated": page.more, "is_binary": false, "is_image": false,
        });
        if page.more {
            result["next_offset"] = json!(first + page.lines);
        }
        Ok(result.into())
    }

    fn page<'a>(&self, lines: impl Iterator<Item = &'a str>, first: usize, limit: usize) -> Page {
        let (mut page, mut chars) = (Page::default(), 0);
        for line in lines {
            let line = self.shorten(line, MAX_LINE_CHARS);
            chars += line.chars().count() + 5;
            if page.lines == limit || chars > self.settings.max_read_chars && page.lines > 0 {
                page.more = true;
                break;
            }
            let separator = if page.lines == 0 { "" } else { "\n" };
            let _ = write!(page.text, "{separator}{}|{line}", first + page.lines);
            page.lines += 1;
        }
        // Masked after numbering, since a key of many lines becomes one.
        page.text = self.shells.mask(&page.text).into_owned();
        page
    }

    /// `line` in at most `max_chars`, without a secret that the cut would hide from masking.
    pub(super) fn shorten(&self, line: &str, max_chars: usize) -> String {
        if line.len() <= max_chars {
            return line.to_owned();
        }
        let start = &line[..line.floor_char_boundary(max_chars * 4 + 4096)];
        preview(&self.shells.mask(start), max_chars).into_owned()
    }
}

#[derive(Default)]
struct Page {
    text: String,
    lines: usize,
    more: bool,
}

/// The lines of `text`, with those of a private key masked. In a page or a diff that starts within
/// a key, nothing would show that they are one.
pub(super) fn without_keys(text: &str) -> impl Iterator<Item = &str> {
    let mut in_key = false;
    text.lines().map(move |line| {
        let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
        if line.contains("-----") {
            in_key =
                line.contains("BEGIN") && line.contains("PRIVATE KEY") && !line.contains("-END");
        }
        let is_body = in_key && !line.trim().is_empty() && line.trim().chars().all(is_base64);
        if is_body { hermes_screen::MASK } else { line }
    })
}

/// A number that must not be negative.
pub(super) fn count(name: &str, value: Option<i64>) -> Result<Option<usize>, ToolError> {
    let negative = |_| ToolError::invalid_arguments(format!("`{name}` must not be negative"));
    value.map(|value| usize::try_from(value).map_err(negative)).transpose()
}

/// About a megabyte of a large file, from line `first` on.
async fn lines_from(
    shell: &Shell,
    path: &str,
    first: usize,
    context: &ToolContext,
) -> Result<Page, ToolError> {
    let script =
        format!("tail -n +{first} 2>/dev/null <{} | head -c {PAGE_BYTES}", Shell::quote(path));
    let command = ShellCommand::new(script).with_plain(true).with_max_output(PAGE_BYTES * 2);
    let command =
        command.with_timeout(Duration::from_secs(60)).with_cancel(context.cancel_token().clone());
    let output = shell.run(command).await?;
    if output.end != CommandEnd::Exited {
        return Err(ToolError::failed(format!(
            "Line {first} was not reached in time. Use search_files."
        )));
    }
    let (mut text, lines) = (output.text, 0);
    let more = text.len() >= PAGE_BYTES;
    if let Some(end) = text.rfind('\n').filter(|_| more) {
        text.truncate(end + 1);
    }
    Ok(Page { text, lines, more })
}
