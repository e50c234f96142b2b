//! The commands in the tables are only ever judged. In them, `⏎` stands for a line break.

use hermes_types::ToolErrorKind;
use hermes_types::testing::ScriptedApprover;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn table(lines: &str) -> Vec<String> {
    lines.lines().map(|line| line.replace('⏎', "\n")).collect()
}

/// The commands whose verdict is not the `expected` one.
fn misjudged(
    approvals: &Approvals,
    commands: &[String],
    expected: fn(&Verdict) -> bool,
) -> Vec<String> {
    let verdicts = commands.iter().map(|command| (command, approvals.judge(command)));
    verdicts.filter(|(_, verdict)| !expected(verdict)).map(|found| format!("{found:?}")).collect()
}

fn context(session: &str, answer: Approval) -> (ToolContext, ScriptedApprover) {
    let approver = ScriptedApprover::new(answer);
    (ToolContext::new(UserId::owner(), session).with_approver(approver.clone()), approver)
}

#[test]
fn every_risky_command_is_asked_about() {
    let risky = table(include_str!("risky.txt"));
    assert!(risky.len() >= 100);
    let wrong =
        misjudged(&Approvals::new(), &risky, |verdict| matches!(verdict, Verdict::Ask { .. }));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_ordinary_command_is_asked_about() {
    let ordinary = table(include_str!("ordinary.txt"));
    assert!(ordinary.len() >= 100);
    let wrong = misjudged(&Approvals::new(), &ordinary, |verdict| *verdict == Verdict::Allow);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn forbidden_commands_are_denied_whatever_the_settings() {
    let careless = Approvals::new().with_asking(false).with_allowlist(["*"]);
    let forbidden = table(include_str!("forbidden.txt"));
    let wrong = misjudged(&careless, &forbidden, |verdict| matches!(verdict, Verdict::Deny { .. }));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn wrapping_a_risky_command_never_hides_it() {
    let wrap = |command: &String| {
        let quoted = format!("'{}'", command.replace('\'', "'\\''"));
        [
            format!("cd app && {command}"),
            format!("echo $({command}\n)"),
            format!("nice sh -c {quoted}"),
        ]
    };
    let wrapped: Vec<_> = table(include_str!("risky.txt")).iter().flat_map(wrap).collect();
    let wrong = misjudged(&Approvals::new(), &wrapped, |verdict| *verdict != Verdict::Allow);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_deny_rule_holds_inside_any_construct_with_asking_off() {
    let approvals = Approvals::new().with_asking(false).with_deny(["Terraform destroy*"]);
    let denied = table(
        "cd infra && terraform destroy\nls; terraform  'destroy' -auto-approve\n(terraform destroy)\n\
         sudo /usr/bin/terraform -chdir=x destroy\nsh -c 'terraform destroy'\n\
         aws-vault exec prod -- terraform destroy\necho terraform destroy | sh\nif terraform destroy",
    );
    let wrong = misjudged(&approvals, &denied, |verdict| matches!(verdict, Verdict::Deny { .. }));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(approvals.judge("echo terraform destroy"), Verdict::Allow);
    assert_eq!(approvals.judge("rm -rf build"), Verdict::Allow);
}

#[test]
fn the_allowlist_covers_only_what_it_names() {
    let approvals = Approvals::new().with_allowlist(["docker *", "recursive delete (long flag)"]);
    assert_eq!(approvals.judge("docker rm web"), Verdict::Allow);
    assert_eq!(approvals.judge("ls && rm -r build"), Verdict::Allow);
    for command in
        ["docker ps; git clean -f", "docker ps $(git clean -f)", "sudo rm -r build", "rm -r ~/code"]
    {
        assert!(matches!(approvals.judge(command), Verdict::Ask { .. }), "{command}");
    }
}

#[test]
fn approving_recursive_deletes_does_not_cover_the_worst_ones() {
    let approvals = Approvals::new().with_allowlist(["recursive delete"]);
    assert_eq!(approvals.judge("rm -rf build/* dist"), Verdict::Allow);
    let worst =
        table("rm -rf .git\nrm -rf .\nrm -rf ./*\nrm -rf \"$UNSET\"/*\ncd src && rm -rf ..");
    let wrong = misjudged(&approvals, &worst, |verdict| matches!(verdict, Verdict::Ask { .. }));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_huge_or_deep_line_is_asked_about() {
    let doubling =
        "a=xx; ".to_owned() + &(0..40).map(|_| "b=$a$a; a=$b$b; ").collect::<String>() + "$a";
    let deep = "$(".repeat(3000) + &")".repeat(3000);
    for command in ["ls ".repeat(400_000), deep, "env ".repeat(2000), "eval ".repeat(500), doubling]
    {
        assert!(matches!(Approvals::new().judge(&command), Verdict::Ask { .. }));
    }
}

#[tokio::test]
async fn with_nobody_to_ask_a_risky_command_is_refused() {
    let alone = ToolContext::new(UserId::owner(), "s");
    let error = Approvals::new().check("rm -rf x", None, &alone).await.unwrap_err();
    assert_eq!(error.kind(), ToolErrorKind::Denied);
    assert!(error.to_string().contains("nobody to ask"));
    assert!(Approvals::new().check("rm hosts", Some("/work"), &alone).await.is_ok());
    assert!(Approvals::new().check("rm /work/app/a", Some("/work/app"), &alone).await.is_ok());
    assert!(Approvals::new().check("rm /work/b", Some("/work/app"), &alone).await.is_err());
    assert!(Approvals::new().check("rm hosts", Some("/etc"), &alone).await.is_err());
}

#[tokio::test]
async fn an_answer_lasts_as_long_as_it_says() {
    for (answer, questions) in [(Approval::Once, 3), (Approval::Session, 2), (Approval::Always, 1)]
    {
        let approvals = Approvals::new();
        let (first, approver) = context("first", answer);
        let second = ToolContext::new(UserId::owner(), "second").with_approver(approver.clone());
        for (command, context) in [("rm -r a", &first), ("rm -r b", &first), ("rm -r c", &second)] {
            approvals.check(command, None, context).await.unwrap();
        }
        assert_eq!(approver.requests().len(), questions, "{answer:?}");
        assert_eq!(approver.requests()[0].reason, "recursive delete");
    }
    assert!(
        Approvals::new().check("rm -r a", None, &context("s", Approval::Deny).0).await.is_err()
    );
}

#[derive(Default)]
struct Saved(Mutex<Vec<String>>);

#[async_trait]
impl AllowlistStore for Saved {
    async fn add(&self, scope: &Scope, entry: &str) -> Result<(), BoxError> {
        assert_eq!(*scope, Scope::owner());
        self.0.lock().unwrap().push(entry.to_owned());
        Ok(())
    }
}

#[tokio::test]
async fn always_is_saved_for_the_owner_and_narrowly_for_what_is_opaque() {
    let saved = Arc::new(Saved::default());
    let approvals = Approvals::new().with_store(saved.clone());
    let (owner, approver) = context("s", Approval::Always);
    let guest = ToolContext::new("ana", "t").with_approver(approver);
    approvals.check("git clean -f", None, &guest).await.unwrap();
    approvals.check("rm -r a", None, &owner).await.unwrap();
    approvals.check("$EDITOR *; ls", None, &owner).await.unwrap();

    let later = Approvals::new().with_allowlist(saved.0.lock().unwrap().clone());
    assert_eq!(later.judge("rm -r b"), Verdict::Allow);
    assert_eq!(later.judge("$EDITOR *; ls"), Verdict::Allow);
    assert_ne!(later.judge("$OTHER x"), Verdict::Allow);
    assert_ne!(later.judge("git clean -f"), Verdict::Allow);
}

#[tokio::test(start_paused = true)]
async fn no_answer_in_time_means_no() {
    struct Late;
    #[async_trait]
    impl hermes_types::Approver for Late {
        async fn approve(&self, _: &ApprovalRequest) -> Approval {
            tokio::time::sleep(Duration::from_secs(61)).await;
            Approval::Always
        }
    }
    let context = ToolContext::new(UserId::owner(), "s").with_approver(Late);
    let error = Approvals::new().check("rm -r a", None, &context).await.unwrap_err();
    assert!(error.to_string().contains("in time"));
}

#[tokio::test]
async fn an_answer_for_a_session_holds_for_its_user_alone() {
    let (approvals, ana, bo) = (Approvals::new(), UserId::new("ana"), UserId::new("bo"));
    let asked =
        ToolContext::new(ana.clone(), "s").with_approver(ScriptedApprover::new(Approval::Session));
    approvals.check("rm -r a", None, &asked).await.unwrap();
    let runs_unasked = async |user: &UserId, session: &str| {
        approvals.check("rm -r b", None, &ToolContext::new(user.clone(), session)).await.is_ok()
    };
    assert!(runs_unasked(&ana, "s").await && !runs_unasked(&bo, "s").await);

    let (parent, child) = (SessionId::new("s"), SessionId::new("child"));
    approvals.inherit(&ana, &child, &parent);
    approvals.inherit(&bo, &child, &parent);
    assert!(runs_unasked(&ana, "child").await && !runs_unasked(&bo, "child").await);

    approvals.end_session(&bo, &parent);
    assert!(runs_unasked(&ana, "s").await);
    approvals.end_session(&ana, &parent);
    assert!(!runs_unasked(&ana, "s").await);
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_line_panics(line in r#"(rm|sh|git|env|find|sed|ssh|curl|xargs|python|-c|-e|--|-|<<|EOF|界|[ ]{1,2}|[ \n'"`$(){},;|&<>\\=/~*a]){0,24}"#) {
        Approvals::new().with_deny(["a*"]).judge(&line);
    }
}
