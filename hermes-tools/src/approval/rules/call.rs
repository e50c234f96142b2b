//! A simple command, with ways to look at its options.

use crate::approval::word::Word;
use crate::places::among;

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    /// The program's name, without its folder and in lower case.
    pub(super) program: &'a str,
    pub(super) args: &'a [Word],
}

fn is_option(word: &Word) -> bool {
    word.text.starts_with('-') && word.text != "-"
}

impl<'a> Call<'a> {
    pub(super) fn is(&self, programs: &str) -> bool {
        among(self.program, programs)
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.args.iter().map(|word| word.text.as_str())
    }

    /// Whether an argument is one of `words`.
    pub(super) fn has(&self, words: &str) -> bool {
        self.texts().any(|text| among(text, words))
    }

    /// Whether one of the `short` letters is given, alone or in a cluster, or one of the `long`
    /// options, in full or abbreviated.
    pub(super) fn flag(&self, short: &str, long: &str) -> bool {
        self.texts().take_while(|text| *text != "--").any(|text| match text.strip_prefix("--") {
            Some(given) => {
                let given = given.split('=').next().unwrap_or(given);
                !given.is_empty() && long.split_ascii_whitespace().any(|o| o.starts_with(given))
            }
            None => text.strip_prefix('-').is_some_and(|letters| {
                letters.chars().take_while(char::is_ascii_alphanumeric).any(|c| short.contains(c))
            }),
        })
    }

    /// The values of `options`, however they are attached: `-o x`, `-ox`, `-so x` or `--out=x`.
    pub(super) fn values(&self, options: &str) -> Vec<Word> {
        let mut values = Vec::new();
        for (index, word) in self.args.iter().enumerate().filter(|(_, word)| is_option(word)) {
            for option in options.split_ascii_whitespace() {
                let attached = match option.len() == 2 && !word.text.starts_with("--") {
                    true => (word.text[1..].split_once(&option[1..]))
                        .filter(|(cluster, _)| cluster.chars().all(|c| c.is_ascii_alphabetic()))
                        .map(|(_, value)| value),
                    false if word.text == option => Some(""),
                    false => word.text.strip_prefix(option).and_then(|rest| rest.strip_prefix('=')),
                };
                match attached {
                    Some("") => values.extend(self.args.get(index + 1).cloned()),
                    Some(text) => values.push(Word { text: text.to_owned(), ..word.clone() }),
                    None => {}
                }
            }
        }
        values
    }

    /// The arguments from the first that is not an option. The options in `valued` take a value.
    pub(super) fn after_options(&self, valued: &str) -> &'a [Word] {
        let mut rest = self.args;
        while let [first, tail @ ..] = rest
            && is_option(first)
        {
            if first.text == "--" {
                return tail;
            }
            rest = tail.get(usize::from(among(&first.text, valued))..).unwrap_or_default();
        }
        rest
    }

    /// The arguments that are neither options nor values of the options in `valued`.
    pub(super) fn operands(&self, valued: &str) -> Vec<&'a Word> {
        let (mut operands, mut args) = (Vec::new(), self.args.iter());
        while let Some(word) = args.next() {
            match word.text.as_str() {
                "--" => operands.extend(args.by_ref()),
                option if among(option, valued) => drop(args.next()),
                _ if is_option(word) => {}
                _ => operands.push(word),
            }
        }
        operands
    }

    /// The first operand as a program of its own, such as `push` in `git -C x push`.
    pub(super) fn subcommand(&self, valued: &str) -> Option<Call<'a>> {
        let (first, args) = self.after_options(valued).split_first()?;
        Some(Call { program: &first.text, args })
    }
}
