//! What an unquoted scalar means in YAML 1.1, which the original reads, and how to write one.

use serde_json::Value;

pub(super) fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

pub(super) fn resolve(text: &str) -> Value {
    if is_null(text) {
        return Value::Null;
    }
    let typed = boolean(text).map(Value::from);
    let typed = typed.or_else(|| integer(text).map(Value::from));
    typed.or_else(|| float(text).map(Value::from)).unwrap_or_else(|| text.into())
}

/// Decimal, `0x1F`, `0b11`, octal `010` and base-sixty `1:30`, each with optional underscores.
fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) || unsigned.contains(['-', '+']) {
        return None;
    }
    let digits = unsigned.replace('_', "");
    let magnitude = if let Some(hex) = digits.strip_prefix("0x") {
        i64::from_str_radix(hex, 16).ok()?
    } else if let Some(binary) = digits.strip_prefix("0b") {
        i64::from_str_radix(binary, 2).ok()?
    } else if digits.starts_with('0') {
        i64::from_str_radix(&digits, 8).ok()?
    } else {
        let mut places = digits.split(':');
        let first = places.next()?.parse::<i64>().ok()?;
        places.try_fold(first, |sum, place| {
            let place = place.parse::<i64>().ok().filter(|&n| n < 60 && place.len() <= 2)?;
            sum.checked_mul(60)?.checked_add(place)
        })?
    };
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// A float needs a point, and its exponent a sign: `1e3` is a string.
fn float(text: &str) -> Option<f64> {
    let signed_exponent =
        text.split_once(['e', 'E']).is_none_or(|(_, e)| e.starts_with(['-', '+']));
    let shaped = text.contains('.') && !text.starts_with('_') && signed_exponent;
    shaped.then(|| text.replace('_', "").parse().ok()).flatten().filter(|n: &f64| n.is_finite())
}

/// Writes a string, in quotes unless every YAML reader would take it for that same string.
pub(super) fn quote(text: &str) -> String {
    let starts_well = text.starts_with(|c: char| c.is_alphabetic() || "/_$".contains(c));
    let harmless = |c: char| c.is_alphanumeric() || " _-./:${}@+=*()~".contains(c);
    let plain = starts_well
        && text.chars().all(harmless)
        && !text.contains(": ")
        && !text.ends_with([':', ' '])
        && resolve(text).is_string();
    if plain { text.into() } else { double_quote(text) }
}

pub(super) fn double_quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            '\u{2028}'
            | '\u{2029}'
            | '\u{FEFF}'
            | '\u{FFFE}'
            | '\u{FFFF}'
            | '\0'..' '
            | '\u{7F}'..'\u{A0}' => {
                quoted.push_str(&format!("\\u{:04X}", u32::from(c)));
            }
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_mean_what_they_do_in_yaml_1_1() {
        let written =
            ["off", "Yes", "y", "010", "08", "1:30", "1_000", "-0x1F", "1e3", "1.5e+1", "~"];
        let meant = json!([false, true, "y", 8, "08", 90, 1000, -31, "1e3", 15.0, null]);
        assert_eq!(written.map(resolve).as_slice(), meant.as_array().unwrap());
    }

    #[test]
    fn strings_that_look_like_something_else_are_quoted() {
        for text in ["off", "010", "2026-01-01", "", "a: b", "a #b", "*glob", "null", " x"] {
            assert!(quote(text).starts_with('"'), "{text}");
        }
        for text in ["http://localhost:8080/v1", "${MY_KEY}", "cargo *", "東京"] {
            assert_eq!(quote(text), text);
        }
    }
}
