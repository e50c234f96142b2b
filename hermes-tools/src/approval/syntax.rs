//! Reading a command line as Bash would, down to its simple commands and redirections.

use tree_sitter::{Node, Parser};

use super::review::Review;
use super::word::{UNKNOWN, Word, decode_ansi_c, unescape};
use crate::places::{Place, among};

/// Nodes that only group others. A kind that is neither here nor handled by name is opaque.
const GROUPS: &str = "program list pipeline subshell compound_statement do_group if_statement \
    elif_clause else_clause while_statement c_style_for_statement case_statement case_item \
    negated_command test_command declaration_command unset_command variable_assignments \
    binary_expression unary_expression ternary_expression postfix_expression \
    parenthesized_expression subscript array arithmetic_expansion brace_expression \
    command_substitution process_substitution expansion simple_expansion string translated_string \
    concatenation heredoc_body";

/// Leaves that the shell expands, in which the grammar may have missed a substitution.
const TEXT: &str = "word string_content regex extglob_pattern heredoc_content";

const INERT: &str = "comment raw_string ansi_c_string number variable_name special_variable_name \
    test_operator file_descriptor heredoc_start heredoc_end";

impl Review {
    /// Reads `source` as a shell script.
    pub(super) fn script(&mut self, source: &str) {
        self.nested(source.len() + 100, |review| {
            if source.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')) {
                review.opaque();
            }
            review.parse(source);
            // The grammar splits a word at a line continuation and joins one at `$IFS`. Bash does
            // the opposite, but not in comments or quotes, so both readings are judged.
            let respelt = join_continued_words(source).replace("${IFS}", " ").replace("$IFS", " ");
            if respelt != source {
                review.parse(&respelt);
            }
        });
    }

    /// Reads a word that a shell will be given as a script.
    pub(super) fn inner_script(&mut self, script: &Word) {
        if !script.is_known() {
            self.unknown_code();
        }
        self.script(&script.text);
    }

    /// Records that the line runs code which is put together while it runs.
    pub(super) fn unknown_code(&mut self) {
        self.ask_if(self.downloaded, "execute remote content via command substitution");
        self.opaque();
    }

    fn parse(&mut self, source: &str) {
        let mut parser = Parser::new();
        let ready = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
        let source = format!("{source}\n");
        let Some(tree) = ready.ok().and_then(|()| parser.parse(&source, None)) else {
            return self.opaque();
        };
        if tree.root_node().has_error() {
            self.opaque();
        }
        self.visit(tree.root_node(), &source, &[]);
    }

    /// `redirects` are those of an enclosing statement. They belong to its last command.
    fn visit<'t>(&mut self, node: Node<'t>, source: &str, redirects: &[Node<'t>]) {
        self.nested(0, |review| match node.kind() {
            "command" => review.simple_command(node, source, redirects),
            "redirected_statement" => {
                let body = node.child_by_field_name("body");
                let mut all: Vec<_> = children(node).filter(|child| Some(*child) != body).collect();
                all.extend(redirects);
                match body {
                    Some(body) => review.visit(body, source, &all),
                    None => review.run(Vec::new(), source, &all),
                }
            }
            "list" | "pipeline" | "negated_command" => {
                let last = children(node).last();
                let piped = review.piped;
                for child in children(node) {
                    let after_pipe = child.prev_sibling().is_some_and(|n| among(n.kind(), "| |&"));
                    review.piped = piped || after_pipe;
                    review.visit(child, source, if Some(child) == last { redirects } else { &[] });
                }
                review.piped = piped;
            }
            "file_redirect" | "herestring_redirect" => review.run(Vec::new(), source, &[node]),
            _ => {
                review.construct(node, source);
                if !redirects.is_empty() {
                    review.run(vec![Word::literal("cat"), Word::literal("-")], source, redirects);
                }
            }
        });
    }

    fn construct(&mut self, node: Node<'_>, source: &str) {
        let field = |name| node.child_by_field_name(name);
        match node.kind() {
            "variable_assignment" => {
                let value = field("value").map(|value| self.word(value, source));
                if let Some(name) = field("name") {
                    self.visit(name, source, &[]);
                    let appends = text(node, source)[name.byte_range().len()..].starts_with('+');
                    let value = if appends { Word::unknown() } else { value.unwrap_or_default() };
                    self.assign(text(name, source), value);
                }
            }
            "for_statement" => {
                let nodes: Vec<_> =
                    node.children_by_field_name("value", &mut node.walk()).collect();
                let values: Vec<_> =
                    nodes.into_iter().map(|node| self.word(node, source)).collect();
                let name = field("variable").map_or("", |name| text(name, source));
                self.variables.insert(name.to_owned(), self.example_of(&values));
                field("body").into_iter().for_each(|body| self.visit(body, source, &[]));
            }
            "function_definition" => {
                self.functions.push(field("name").map_or("", |name| text(name, source)).to_owned());
                children(node).for_each(|child| self.visit(child, source, &[]));
                self.functions.pop();
            }
            "subshell" | "command_substitution" => {
                let cwd = self.cwd.clone();
                self.substituted |= node.kind() != "subshell";
                // Within backticks, an escaped backtick opens another substitution.
                if text(node, source).starts_with('`') && text(node, source).contains('\\') {
                    self.opaque();
                }
                children(node).for_each(|child| self.visit(child, source, &[]));
                self.cwd = cwd;
            }
            kind if among(kind, TEXT) => {
                if has_substitution(text(node, source)) {
                    self.opaque();
                }
            }
            kind if among(kind, INERT) => {}
            kind => {
                if !among(kind, GROUPS) {
                    self.opaque();
                }
                children(node).for_each(|child| self.visit(child, source, &[]));
            }
        }
    }

    /// One word that stands for all of a loop's `values`: unknown unless they are all harmless.
    fn example_of(&self, values: &[Word]) -> Word {
        let harmless = |value: &Word| {
            let place = self.place(&value.text);
            !(value.text.starts_with(['-', '.', '{', UNKNOWN]) && !value.text.starts_with("./")
                || Place::new(&value.text).is_outside()
                || place.is_sensitive())
        };
        match values.iter().find(|value| !harmless(value)) {
            Some(value) if self.place(&value.text).is_secret() => value.clone(),
            Some(_) => Word::unknown(),
            None => (values.first())
                .map_or_else(Word::unknown, |first| Word { varies: true, ..first.clone() }),
        }
    }

    fn simple_command<'t>(&mut self, node: Node<'t>, source: &str, outer: &[Node<'t>]) {
        let (mut words, mut redirects) = (Vec::new(), Vec::new());
        for child in children(node) {
            match child.kind() {
                "variable_assignment" => self.visit(child, source, &[]),
                "file_redirect" | "herestring_redirect" => redirects.push(child),
                _ => words.extend(self.words(child, source)),
            }
        }
        redirects.extend(outer);
        self.run(words, source, &redirects);
    }

    /// Judges a command together with its redirections.
    fn run(&mut self, mut words: Vec<Word>, source: &str, redirects: &[Node<'_>]) {
        let (mut outputs, mut later) = (Vec::new(), Vec::new());
        let mut pending: Vec<_> = redirects.iter().rev().copied().collect();
        let piped = self.piped;
        if !piped {
            self.input = None;
            self.sources.clear();
        }
        while let Some(redirect) = pending.pop() {
            match redirect.kind() {
                "file_redirect" => {
                    let mut all =
                        children(redirect).filter(|node| node.kind() != "file_descriptor");
                    let operator =
                        (redirect.children(&mut redirect.walk()).find(|n| !n.is_named()))
                            .map_or("", |operator| operator.kind());
                    let target = if operator.ends_with('-') { None } else { all.next() };
                    for target in target.map(|node| self.words(node, source)).unwrap_or_default() {
                        let is_descriptor =
                            operator.ends_with('&') && target.text.parse::<u8>().is_ok();
                        if operator.contains('>') && !is_descriptor {
                            outputs.push((target, !operator.ends_with(">>")));
                        } else if !is_descriptor {
                            self.reads(&target);
                            (self.input, self.piped) = (Some(Word::unknown()), true);
                        }
                    }
                    // The grammar hangs the arguments that follow a redirection on it.
                    all.for_each(|argument| words.extend(self.words(argument, source)));
                }
                "herestring_redirect" => {
                    self.input = children(redirect).last().map(|node| self.word(node, source));
                }
                "heredoc_redirect" => {
                    let start = children(redirect).find(|node| node.kind() == "heredoc_start");
                    let quoted = start.is_some_and(|n| text(n, source).contains(['\'', '"', '\\']));
                    let arguments: Vec<_> =
                        redirect.children_by_field_name("argument", &mut redirect.walk()).collect();
                    for child in children(redirect) {
                        match child.kind() {
                            "heredoc_body" => self.here_document(child, source, quoted),
                            "file_redirect" | "herestring_redirect" => pending.push(child),
                            _ if arguments.contains(&child) => {
                                words.extend(self.words(child, source))
                            }
                            _ => later.push(child),
                        }
                    }
                }
                _ => later.push(redirect),
            }
        }
        self.redirected_command(&words, &outputs);
        self.piped = piped;
        later.into_iter().for_each(|node| self.visit(node, source, &[]));
    }

    fn here_document(&mut self, body: Node<'_>, source: &str, quoted: bool) {
        if !quoted {
            let mut parts: Vec<_> =
                children(body).filter(|n| n.kind() != "heredoc_content").collect();
            parts.iter().for_each(|part| self.visit(*part, source, &[]));
            let mut end = body.end_byte();
            let mut missed = false;
            while let Some(part) = parts.pop() {
                missed |= source.get(part.end_byte()..end).is_none_or(has_substitution);
                end = part.start_byte();
            }
            if missed || source.get(body.start_byte()..end).is_none_or(has_substitution) {
                self.opaque();
            }
        }
        self.input = Some(Word::literal(text(body, source)));
    }

    /// The words that `node` expands to.
    fn words(&mut self, node: Node<'_>, source: &str) -> Vec<Word> {
        let word = self.word(node, source);
        let inner = if node.kind() == "command_name" { node.named_child(0) } else { Some(node) };
        if inner.is_some_and(|node| among(node.kind(), "simple_expansion expansion")) {
            let part = |text: &str| Word { text: text.to_owned(), ..word.clone() };
            return word.text.split_whitespace().map(part).collect();
        }
        word.expand_braces().unwrap_or_else(|| {
            self.opaque();
            Vec::new()
        })
    }

    /// The value of `node`. Commands within it are judged on the way.
    fn word(&mut self, node: Node<'_>, source: &str) -> Word {
        let mut word = Word::unknown();
        self.nested(0, |review| word = review.evaluate(node, source));
        self.nested(word.text.len() / 4, |_| {});
        word
    }

    fn evaluate(&mut self, node: Node<'_>, source: &str) -> Word {
        let raw = text(node, source);
        let inside = |open: usize| raw.get(open..raw.len().saturating_sub(1)).unwrap_or_default();
        match node.kind() {
            "raw_string" => Word::literal(inside(1)),
            "ansi_c_string" => Word::literal(decode_ansi_c(inside(2))),
            "command_name" | "concatenation" | "translated_string" => {
                let mut word = Word::default();
                for part in node.children(&mut node.walk()) {
                    // Two backticks are a token of their own, and expand to nothing.
                    if part.kind() != "``" {
                        word.push(&self.word(part, source));
                    }
                }
                word
            }
            "string" => {
                let quoted = |from: usize, to: usize| {
                    let part = source.get(from..to).unwrap_or_default();
                    Word::literal(unescape(part, |c| "$`\"\\\n".contains(c)))
                };
                let (mut word, mut done) = (Word::default(), node.start_byte() + 1);
                for part in children(node) {
                    if part.kind() == "string_content" {
                        self.visit(part, source, &[]);
                    } else {
                        let blank =
                            text(part, source).len() - text(part, source).trim_start().len();
                        word.push(&quoted(done, part.start_byte() + blank));
                        word.push(&self.word(part, source));
                        done = part.end_byte();
                    }
                }
                word.push(&quoted(done, node.end_byte().saturating_sub(1)));
                word
            }
            "simple_expansion" | "expansion" => {
                self.visit(node, source, &[]);
                self.variable(raw.trim_start().trim_start_matches(['$', '{']).trim_end_matches('}'))
            }
            "arithmetic_expansion" | "brace_expression" => {
                self.visit(node, source, &[]);
                Word { varies: true, ..Word::literal("2") }
            }
            kind if among(kind, TEXT) || !node.is_named() || node.child_count() == 0 => {
                if has_substitution(raw) {
                    self.opaque();
                }
                Word { braces: raw.contains('{'), ..Word::literal(unescape(raw, |_| true)) }
            }
            _ => {
                self.visit(node, source, &[]);
                match raw
                    .trim_start()
                    .trim_start_matches(['$', '(', '`'])
                    .trim_end_matches([')', '`'])
                {
                    "pwd" => Word::literal("."),
                    "mktemp" | "mktemp -d" => Word::literal("/tmp/new"),
                    _ => Word::unknown(),
                }
            }
        }
    }

    /// The value of `name`, or of `name%suffix` and the like.
    fn variable(&self, expansion: &str) -> Word {
        let end = expansion.find(|c: char| !c.is_alphanumeric() && c != '_');
        let (name, operator) = expansion.split_at(end.unwrap_or(expansion.len()));
        let value = self.variables.get(name).cloned().unwrap_or_else(|| match name {
            "HOME" => Word::literal("~"),
            "HERMES_HOME" => Word::literal("~/.hermes"),
            "PWD" => Word::literal("."),
            "TMPDIR" => Word::literal("/tmp"),
            _ => Word::unknown(),
        });
        match operator {
            "" | ":?" => value,
            _ if operator.starts_with(['%', '#']) && value.varies => value,
            _ => Word::unknown(),
        }
    }
}

fn children(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    node.named_children(&mut node.walk()).collect::<Vec<_>>().into_iter()
}

fn text<'a>(node: Node<'_>, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

fn has_substitution(text: &str) -> bool {
    let live = text.replace("\\\\", "").replace("\\`", "").replace("\\$", "");
    live.contains('`') || live.contains("$(")
}

/// `source` without the line continuations that directly follow part of a word.
fn join_continued_words(source: &str) -> String {
    let mut joined = String::with_capacity(source.len());
    for line in source.split_inclusive('\n') {
        let continued = line.strip_suffix("\\\n").filter(|line| !line.ends_with([' ', '\t']));
        joined.push_str(continued.unwrap_or(line));
    }
    joined
}
