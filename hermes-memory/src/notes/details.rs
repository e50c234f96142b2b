//! The names, numbers and paths in a note: what a rewording must not lose.

use hermes_text::{fold, is_unspaced, keywords};

/// Words that often open a note and are not names.
const OPENERS: &str = "user users owner prefers likes loves dislikes hates wants needs uses use \
    works lives runs run keeps keep has always never avoid note remember project server team name \
    default current new old main make prefer deploy deploys build builds test tests";

/// Something exact in a note.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Detail {
    /// A number, a version or a numeric address.
    Number(String),
    /// A path, an address or an identifier.
    Code(String),
    /// A capitalised word, a word in katakana, or a title in East Asian quotes.
    Name(String),
}

impl Detail {
    pub(super) fn text(&self) -> &str {
        let (Self::Number(text) | Self::Code(text) | Self::Name(text)) = self;
        text
    }

    /// Whether `text` has this whole detail: `80` is not in `8080`, nor `/srv` in `/srv/app`.
    pub(super) fn is_in(&self, text: &str) -> bool {
        match self {
            Self::Number(number) => numbers(text).contains(number),
            Self::Code(code) => words(text)
                .any(|word| word == code || word.split([':', '=']).any(|part| part == code)),
            Self::Name(name) if name.contains(is_unspaced) => text.contains(name),
            Self::Name(name) => {
                let (text, stems) = (fold(text), keywords(name));
                text.split(|c: char| !c.is_alphanumeric() || is_unspaced(c)).any(|word| {
                    word == fold(name) || (!stems.is_empty() && keywords(word) == stems)
                })
            }
        }
    }
}

/// The details of `note`. Capitalised words count as names unless they open a sentence and are
/// plainly ordinary, since losing a name is worse than refusing a merge.
pub(super) fn details(note: &str) -> Vec<Detail> {
    let mut details: Vec<Detail> = numbers(note).into_iter().map(Detail::Number).collect();
    for word in words(note) {
        if is_code(word) {
            let bare = word.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(':');
            details.push(Detail::Code(bare.unwrap_or(word).to_owned()));
            continue;
        }
        let before = note[..word.as_ptr().addr() - note.as_ptr().addr()].trim_end_matches(' ');
        let opens = before.is_empty() || before.ends_with(['.', '!', '?', ':', '\n', '-', '*']);
        let names = word.split(|c: char| !c.is_alphanumeric()).filter(|part| is_name(part, opens));
        details.extend(names.map(|name| Detail::Name(name.to_owned())));
    }
    let katakana = note.split(|c| !matches!(c, 'ァ'..='ヺ' | 'ー')).filter(|run| run.len() > 3);
    let titles = note.split(['「', '《']).skip(1).filter_map(|rest| rest.split_once(['」', '》']));
    let unspaced = katakana.chain(titles.map(|(title, _)| title));
    details.extend(unspaced.map(|name| Detail::Name(name.to_owned())));
    details
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let divides = |c: char| {
        c.is_whitespace() || is_unspaced(c) || ",;()[]{}<>\"`|，。；：、（）「」“”".contains(c)
    };
    let words = text.split(divides).map(|word| word.trim_start_matches(['\'', '*']));
    words
        .map(|word| word.trim_end_matches(['.', ':', '!', '?', '\'', '*', '/']))
        .filter(|word| !word.is_empty())
}

fn numbers(text: &str) -> Vec<String> {
    let text = fold(text);
    let runs = text.split(|c: char| !c.is_numeric() && c != '.').map(|run| run.trim_matches('.'));
    runs.filter(|run| !run.is_empty()).map(str::to_owned).collect()
}

fn is_code(word: &str) -> bool {
    let has_letter = word.contains(char::is_alphabetic);
    let is_path = word.starts_with(['/', '~', '.', '$'])
        || word.starts_with("--")
        || word.matches('/').count() > 1;
    let dotted = word.contains('.') && word.split('.').any(|part| part.len() > 1);
    let numbered =
        word.starts_with(char::is_alphabetic) && word.contains(|c: char| c.is_ascii_digit());
    let lower_pair = word.contains('/') && word != "and/or" && !word.contains(char::is_uppercase);
    let measure = word.starts_with(|c: char| c.is_ascii_digit()) && !word.contains(['/', '@']);
    has_letter
        && !measure
        && (is_path || dotted || numbered || lower_pair || word.contains(['\\', '@', '_']))
}

fn is_name(word: &str, opens_sentence: bool) -> bool {
    if !word.contains(char::is_uppercase) || word.chars().count() < 2 {
        return false;
    }
    let lower = word.to_lowercase();
    let ordinary = keywords(word).is_empty()
        || OPENERS.split(' ').any(|opener| opener == lower)
        || (lower.len() > 6 && ["ing", "ed", "ly"].iter().any(|end| lower.ends_with(end)));
    !(opens_sentence && ordinary)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost(old: &str, new: &str) -> Vec<String> {
        let lost = details(old).into_iter().filter(|detail| !detail.is_in(new));
        lost.map(|detail| detail.text().to_owned()).collect()
    }

    #[test]
    fn a_rewording_loses_nothing() {
        for (old, new) in [
            ("The API of Ana's app is at db.lan:5432.", "ana: app API db.lan, port 5432"),
            ("Prefers tabs. Logs are in `/var/log/app/`.", "tabs; log: /var/log/app"),
            ("服务器在东京，端口８０８０。", "东京服务器:8080"),
        ] {
            assert_eq!(lost(old, new), [""; 0], "{old}");
        }
    }

    #[test]
    fn a_part_of_a_detail_is_not_the_detail() {
        assert_eq!(lost("on port 80", "on port 8080"), ["80"]);
        assert_eq!(lost("needs 3.11", "needs 3.11.2"), ["3.11"]);
        assert_eq!(lost("in /srv/app", "in /srv/app/old"), ["/srv/app"]);
        assert_eq!(lost("Ana owns billing", "Anatole owns billing"), ["Ana"]);
        assert_eq!(lost("ask Иван", "ask him"), ["Иван"]);
        assert_eq!(lost("担当はマリア", "担当あり"), ["マリア"]);
    }
}
