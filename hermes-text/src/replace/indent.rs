//! Giving new lines the indentation of the lines that they replace.

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// `new`, which is indented like `quoted`, as it would be indented among `actual`.
pub fn indent_like(new: &str, quoted: &[&str], actual: &[&str]) -> String {
    let mut known: Vec<(&str, &str)> = Vec::new();
    for (quoted, actual) in quoted.iter().zip(actual).filter(|(line, _)| !line.trim().is_empty()) {
        if !known.iter().any(|(from, _)| *from == indent(quoted)) {
            known.push((indent(quoted), indent(actual)));
        }
    }
    // How many of the model's spaces stand for one of the file's tabs.
    let tab_width = known
        .iter()
        .filter(|(from, to)| from.starts_with(' ') && to.starts_with('\t'))
        .map(|(from, to)| from.len() / to.len())
        .max();
    let in_file_style = |extra: &str, uses_tabs: bool| match tab_width {
        Some(width @ 2..) => extra.replace(&" ".repeat(width), "\t"),
        _ if uses_tabs => extra.replace("    ", "\t"),
        _ => extra.to_owned(),
    };
    let adapt_line = |line: &str| {
        let own = indent(line);
        let outer = known.iter().filter(|(from, _)| own.starts_with(from));
        let prefix = match outer.max_by_key(|(from, _)| from.len()) {
            _ if line.trim().is_empty() => own.to_owned(),
            Some((from, to)) => {
                (*to).to_owned() + &in_file_style(&own[from.len()..], to.starts_with('\t'))
            }
            // Less indented than anything quoted.
            None => match known.iter().min_by_key(|(from, _)| from.len()) {
                Some((from, to)) if !to.starts_with('\t') && !own.starts_with('\t') => {
                    " ".repeat((to.len() + own.len()).saturating_sub(from.len()))
                }
                _ => in_file_style(own, false),
            },
        };
        prefix + &line[own.len()..]
    };
    new.split_inclusive('\n').map(adapt_line).collect()
}
