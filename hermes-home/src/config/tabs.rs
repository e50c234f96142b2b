//! A config that is indented with tabs, which YAML forbids.

/// A file that is indented with tabs alone has one meaning, so each is read as two spaces. One that
/// mixes them with spaces is left for the parser to refuse.
pub(super) fn indented_with_spaces(text: &str) -> String {
    text.contains('\t').then(|| converted(text)).flatten().unwrap_or_else(|| text.into())
}

fn converted(text: &str) -> Option<String> {
    let mut result = String::new();
    // Within a `|` or `>` block: the depth of its key, and that of its first line.
    let mut block: Option<(usize, Option<usize>)> = None;
    for line in text.split_inclusive('\n') {
        let (rest, content) = (line.trim_start_matches('\t'), line.trim());
        let mut depth = line.len() - rest.len();
        match &mut block {
            _ if content.is_empty() => {}
            // Deeper tabs are part of the text.
            Some((key, first)) if depth > *key => depth = depth.min(*first.get_or_insert(depth)),
            _ if content.starts_with('#') => {}
            _ => {
                // Two spaces line a key up with the one after `- `.
                let spaces = rest.len() - rest.trim_start_matches(' ').len();
                if spaces > 0 && (spaces != 2 || depth == 0) {
                    return None;
                }
                let last = content.split(" #").next()?.split_whitespace().last()?;
                block =
                    matches!(last.trim_end_matches(['+', '-']), "|" | ">").then_some((depth, None));
            }
        }
        result += &"  ".repeat(depth);
        result += &line[depth..];
    }
    Some(result)
}
