//! Terminal output as plain text.

/// `output` without escape sequences and control characters. Of a line that was redrawn after a
/// carriage return, as progress bars are, the last version is kept.
pub(super) fn plain_text(output: &str) -> String {
    let mut text = String::with_capacity(output.len());
    let (mut line_start, mut redraw) = (0, false);
    let mut chars = output.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => match chars.next_if(|c| (' '..='~').contains(c)) {
                Some('[') => {
                    while chars.next_if(|c| (' '..='?').contains(c)).is_some() {}
                    chars.next_if(|c| ('@'..='~').contains(c));
                }
                // A string ends at a bell or the next escape, and is never let run past its line.
                Some(']' | 'P' | 'X' | '^' | '_') => {
                    while chars.next_if(|c| !matches!(c, '\x07' | '\x1b' | '\n')).is_some() {}
                }
                Some(' '..='/') => drop(chars.next_if(|c| ('0'..='~').contains(c))),
                _ => {}
            },
            '\r' => redraw = true,
            '\n' => {
                text.push('\n');
                (line_start, redraw) = (text.len(), false);
            }
            _ if c.is_control() && !matches!(c, '\t' | '\0') => {}
            _ => {
                if std::mem::take(&mut redraw) {
                    text.truncate(line_start);
                }
                text.push(if c == '\0' { '␀' } else { c });
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_person_would_read_is_left() {
        for (output, expected) in [
            ("\x1b[1;31mred\x1b[0m\x1b(B\tx\r\n", "red\tx\n"),
            ("a\n 10%\r 50%\r\x1b[Kdone\r\nb", "a\ndone\nb"),
            ("\x1b]0;title\x07a\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\", "alink"),
            ("\x1b]unclosed\nnext\x1b[", "\nnext"),
            ("a\0b\x08\u{9b}界", "a␀b界"),
        ] {
            assert_eq!(plain_text(output), expected);
        }
    }

    #[test]
    fn no_control_character_survives_any_input() {
        let alphabet: Vec<char> = "\x1b[]P\\(0;m\r\n\x07\u{9b}界a".chars().collect();
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let output: String =
                (0..12).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let text = plain_text(&output);
            assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{output:?}");
            assert_eq!(text.matches('\n').count(), output.matches('\n').count());
        }
    }
}
