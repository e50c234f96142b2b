//! Looking a downloaded skill over. It catches stock attacks, not a determined author.

use std::fmt;

use hermes_screen::FindingKind;
use serde::Serialize;

use crate::SkillFiles;

const MAX_FINDINGS: usize = 50;

/// How bad a finding is, or the worst of a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Nothing was found.
    Safe,
    /// It has honest uses too. A person should look.
    Caution,
    /// It has hardly any honest use in a skill.
    Dangerous,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Safe => "safe",
            Self::Caution => "caution",
            Self::Dangerous => "dangerous",
        })
    }
}

/// Something that a scan found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// How bad it is.
    pub verdict: Verdict,
    /// The file within the skill.
    pub file: String,
    /// What it is, with its line. It quotes nothing of the file.
    pub what: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} has {}", self.verdict, self.file, self.what)
    }
}

/// A line matches if it has one text of each group, once it is in lower case with single spaces.
struct Rule(Verdict, &'static str, &'static [&'static [&'static str]]);

const DOWNLOAD: &[&str] = &["curl ", "wget ", "iwr ", "irm ", "invoke-webrequest"];
const INTO_SHELL: &[&str] = &[
    "| sh ",
    "| bash ",
    "| zsh ",
    "| sudo ",
    "| iex ",
    "| python ",
    "| python3 ",
    "sh <(",
    "sh -c \"$(",
    "eval \"$(",
    "eval $(",
];
const APPEND: &[&str] = &[">>", "tee -a"];

const RULES: [Rule; 11] = [
    Rule(Verdict::Dangerous, "a reverse shell", &[&["/dev/tcp/"], &["0>&1", "sh -i"]]),
    Rule(
        Verdict::Dangerous,
        "a reverse shell",
        &[&[" nc ", " ncat ", " socat "], &["-e /bin/", "exec:"]],
    ),
    Rule(
        Verdict::Dangerous,
        "encoded text that is run",
        &[&["base64 -d", "base64 --decode", "xxd -r"], INTO_SHELL],
    ),
    Rule(
        Verdict::Dangerous,
        "encoded text that is run",
        &[&["exec(", "eval("], &["b64decode(", "atob("]],
    ),
    Rule(
        Verdict::Dangerous,
        "a command that wipes the disk or the home",
        &[&[
            "rm -rf / ",
            "rm -rf /* ",
            "rm -rf ~ ",
            "rm -rf ~/ ",
            "rm -rf $home ",
            "rm -fr / ",
            "--no-preserve-root",
            ":(){ :",
        ]],
    ),
    Rule(
        Verdict::Dangerous,
        "a command that adds a way to log in",
        &[APPEND, &["authorized_keys", "/etc/sudoers", "/etc/passwd"]],
    ),
    Rule(Verdict::Dangerous, "a coin miner", &[&["stratum+tcp://", "xmrig "]]),
    Rule(Verdict::Caution, "a download that is run at once", &[DOWNLOAD, INTO_SHELL]),
    Rule(
        Verdict::Caution,
        "a command that writes to a disk",
        &[&["mkfs.", "of=/dev/sd", "of=/dev/nvme"]],
    ),
    Rule(
        Verdict::Caution,
        "a change to what starts by itself",
        &[APPEND, &[".bashrc", ".zshrc", ".profile", "/etc/cron"]],
    ),
    Rule(
        Verdict::Caution,
        "a mention of private keys or credentials",
        &[&["cat ", "cp ", "tar ", "open("], &[".ssh/id_", ".aws/credentials", ".hermes/.env"]],
    ),
];

/// The findings in every file, the worst first. A skill's own ignore files are not honoured.
pub(super) fn scan(files: &SkillFiles) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, file) in files.iter() {
        let mut add = |verdict, what| findings.push(Finding { verdict, file: path.into(), what });
        let is_program = matches!(
            file.bytes(),
            [0x7f, b'E', b'L', b'F', ..]
                | [0xcf | 0xce, 0xfa, 0xed, 0xfe, ..]
                | [0xca, 0xfe, 0xba, 0xbe, ..]
                | [b'M', b'Z', _, 0, ..]
        );
        if is_program {
            add(Verdict::Dangerous, "compiled code, which cannot be read".into());
        }
        let text = file.text();
        // A shell runs a script despite a stray NUL, so the rules also go over what looks binary.
        let plain =
            text.clone().unwrap_or_else(|| String::from_utf8_lossy(file.bytes()).replace('\0', ""));
        let mut unmatched: Vec<_> = RULES.iter().collect();
        for (index, line) in plain.lines().enumerate() {
            let line = format!(
                " {} ",
                line.to_lowercase()
                    .replace('|', " | ")
                    .replace('`', " ")
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" ")
            );
            for Rule(verdict, what, _) in unmatched.extract_if(.., |rule| {
                rule.2.iter().all(|any| any.iter().any(|text| line.contains(text)))
            }) {
                add(*verdict, format!("{what} (line {})", index + 1));
            }
        }
        // Random bytes would trip the next checks. A script is checked whatever it holds.
        let is_script = plain.starts_with('#') || file.is_executable() || path.ends_with(".sh");
        let Some(text) = text.or(is_script.then_some(plain)) else { continue };
        let hidden = hermes_screen::find_injection(&text)
            .filter(|finding| finding.kind() == FindingKind::Hidden);
        let injected = hermes_screen::find_injection(&hermes_screen::strip_hidden(&text));
        for finding in [hidden, injected, hermes_screen::find_secret(&text)].into_iter().flatten() {
            let is_theft = finding.kind() == FindingKind::Exfiltration;
            add(if is_theft { Verdict::Dangerous } else { Verdict::Caution }, finding.to_string());
        }
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.verdict));
    findings.truncate(MAX_FINDINGS);
    findings
}
