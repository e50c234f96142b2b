//! Everything that the binary prints goes through here.
//!
//! Results go to stdout and all else to stderr. Control characters are removed, so that stored or
//! downloaded text cannot drive the terminal.

mod delivery;

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::SystemTime;

use serde::Serialize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub(crate) use self::delivery::{HeldExit, is_lost, progress, raw};
use crate::failure::{Failure, Outcome};

/// Prints a line of the result.
pub(crate) fn line(text: impl Display) {
    raw(&format!("{}\n", clean(&text.to_string())));
}

/// Prints the result as JSON.
pub(crate) fn json(value: &impl Serialize) -> Outcome {
    raw(&(escape_controls(&serde_json::to_string_pretty(value)?) + "\n"));
    Ok(())
}

/// Says what a command has changed.
pub(crate) fn done(message: impl Display, as_json: bool) -> Outcome {
    if as_json {
        return json(&serde_json::json!({"success": true, "message": message.to_string()}));
    }
    line(message);
    Ok(())
}

/// Prints rows in columns, one line each. On a terminal, the widest cells are cut to fit.
pub(crate) fn table<const N: usize>(
    headers: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    let rows = rows.into_iter().map(|row| row.map(|cell| one_line(&cell)));
    let rows: Vec<_> = std::iter::once(headers.map(str::to_uppercase)).chain(rows).collect();
    let mut widths: [usize; N] =
        std::array::from_fn(|i| rows.iter().map(|row| row[i].width()).max().unwrap_or(0));
    let room = columns().map_or(usize::MAX, |columns| columns.saturating_sub(2 * N));
    // The first column names the row, and is what gets copied into the next command.
    while widths.iter().sum::<usize>() > room
        && let Some(widest) = widths.iter_mut().skip(1).filter(|width| **width > 8).max()
    {
        *widest -= 1;
    }
    for row in rows {
        let cells = row.iter().zip(widths).map(|(cell, width)| {
            let cell = fit(cell, width);
            format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())))
        });
        line(cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}

/// Prints the fields of one record: as JSON, or one a line, leaving out empty ones.
pub(crate) fn fields(record: &impl Serialize, as_json: bool) -> Outcome {
    if as_json {
        return json(record);
    }
    let record = serde_json::to_value(record)?;
    let fields = || record.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let width = fields().map(|(name, _)| name.len()).max().unwrap_or(0);
    for (name, value) in fields() {
        let plain = |value: &serde_json::Value| {
            value.as_str().map_or_else(|| value.to_string(), str::to_owned)
        };
        let text = value.as_array().map_or_else(
            || plain(value),
            |items| items.iter().map(plain).collect::<Vec<_>>().join(", "),
        );
        line(format_args!("{:width$}  {text}", name.replace('_', " ")));
    }
    Ok(())
}

/// A count at a glance, such as `950`, `8.2k` or `1.3M`.
pub(crate) fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        1000..999_950 => format!("{:.1}k", number as f64 / 1e3).replace(".0", ""),
        _ => format!("{:.1}M", number as f64 / 1e6).replace(".0", ""),
    }
}

pub(crate) fn cost(usd: Option<f64>) -> String {
    match usd {
        None => "unknown".into(),
        Some(usd) if usd > 0.0 && usd < 0.1 => format!("${usd:.4}"),
        Some(usd) => format!("${usd:.2}"),
    }
}

/// Tells the user something that is not part of the result.
pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", clean(&text.to_string()));
}

pub(crate) fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// Asks before something is destroyed, unless `-y` was given. A refusal is a failure.
pub(crate) fn confirm(question: &str, yes: bool) -> Outcome {
    if yes {
        return Ok(());
    }
    if !can_prompt() {
        return Err(Failure::usage(format!("{question} There is no terminal to ask on; pass -y.")));
    }
    let agreed =
        dialoguer::Confirm::new().with_prompt(clean(question)).default(false).interact()?;
    if agreed { Ok(()) } else { Err(Failure::new("nothing was changed")) }
}

pub(crate) fn can_prompt() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// A moment in the local time zone, to the minute.
pub(crate) fn time(when: SystemTime) -> String {
    let Ok(when) = jiff::Timestamp::try_from(when) else { return "?".into() };
    hermes_files::system_time_zone().to_datetime(when).strftime("%Y-%m-%d %H:%M").to_string()
}

/// The width of the terminal, if stdout is one.
pub(crate) fn columns() -> Option<usize> {
    dialoguer::console::Term::stdout()
        .size_checked()
        .map(|(_, columns)| usize::from(columns).max(4))
}

/// Controls, and the marks that reorder text so that it reads as something else.
fn is_unsafe(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
        || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// `text` without anything that a terminal would obey. What followed an escape stays visible.
pub(crate) fn clean(text: &str) -> Cow<'_, str> {
    if text.contains(is_unsafe) { text.replace(is_unsafe, "").into() } else { text.into() }
}

/// JSON with the controls that it may legally contain written as escapes.
pub(crate) fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_unsafe(c) { escaped += &format!("\\u{:04x}", u32::from(c)) } else { escaped.push(c) }
    }
    escaped
}

pub(crate) fn one_line(text: &str) -> String {
    clean(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `text` in at most `width` terminal cells.
pub(crate) fn fit(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    text.chars().take_while(fits).chain(['…']).collect::<String>().into()
}
