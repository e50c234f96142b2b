//! Checks of commands that run to their end.

#![allow(clippy::unwrap_used, clippy::expect_used)]

use std::sync::Arc;

use tokio::sync::Notify;

use super::suite::{Bench, ok};
use crate::{Shell, ShellCommand};

pub(super) async fn check(bench: &Bench) {
    exit_codes(&bench.shell("codes").await).await;
    output(&bench.shell("output").await).await;
    input(&bench.shell("input").await).await;
    state(&bench.shell("state").await).await;
    folders(&bench.shell("folders").await).await;
    terminal(&bench.shell("terminal").await).await;
}

async fn exit_codes(shell: &Shell) {
    for (command, expected) in
        [("false", 1), ("exit 255", 255), ("no-such-program", 127), ("kill -9 $$", 137)]
    {
        assert_eq!(shell.run(command).await.unwrap().exit_code, expected, "{command}");
    }
    let broken = shell.run("echo 'unclosed").await.unwrap();
    assert!(broken.exit_code != 0 && broken.text.contains("unexpected EOF"), "{broken:?}");
}

async fn output(shell: &Shell) {
    let mixed = ok(shell, r"echo out; echo err >&2; printf 'a\377b\0c\036'").await;
    assert_eq!(mixed, "out\nerr\na\u{fffd}b\0c\x1e");

    let flood = shell.run("echo first; yes | head -c 5000000; echo last").await.unwrap();
    assert!(flood.text.starts_with("first\n") && flood.text.ends_with("last\n"));
    assert!(flood.text.len() < 50_100 && flood.omitted > 4_900_000);

    // The command ends only after its first words have been seen.
    let seen = Arc::new(Notify::new());
    let listener = seen.clone();
    let waiting = ShellCommand::new("printf early; until [ -e go ]; do sleep 0.1; done")
        .with_progress(move |_| listener.notify_one());
    tokio::join!(ok(shell, waiting), async {
        seen.notified().await;
        shell.write("go", b"").await.unwrap();
    });

    let long = "x".repeat(300_000);
    ok(shell, format!("cat > long <<'END'\n{long} $HOME\nEND")).await;
    let written = shell.read("long", 0, 1 << 20).await.unwrap();
    assert!(written == format!("{long} $HOME\n").as_bytes(), "a here-document must arrive exactly");
}

async fn input(shell: &Shell) {
    assert_eq!(ok(shell, "cat; read line; echo $?").await, "1\n", "nothing may wait for input");
    let bytes: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    ok(shell, ShellCommand::new("true; cat > got").with_input(bytes.clone())).await;
    assert!(shell.read("got", 0, 1 << 20).await.unwrap() == bytes, "input must be binary-safe");
    ok(shell, ShellCommand::new("true").with_input(bytes)).await;
}

async fn state(shell: &Shell) {
    let define = r#"export A=$'it\'s\n"$x" 界' B=1; plain=1; f() { echo "f$1"; }; alias g='f 2'"#;
    ok(shell, define).await;
    ok(shell, "unset B GIT_PAGER; set -eux").await;
    let shown = ok(shell, r#"false; echo "$A|${B-gone}|${GIT_PAGER-gone}|$plain"; f 1; g"#).await;
    assert_eq!(shown, "it's\n\"$x\" 界|gone|gone|\nf1\nf2\n");
    assert_eq!(ok(shell, ShellCommand::new("echo \"[$A]\"").with_plain(true)).await, "[]\n");
}

async fn folders(shell: &Shell) {
    let (base, odd) = (shell.cwd(), "it's a \"new\"\nline $x");
    ok(shell, format!("mkdir {0} && cd {0}", Shell::quote(odd))).await;
    assert_eq!(shell.cwd(), format!("{base}/{odd}"));
    assert_eq!(ok(shell, ShellCommand::new("pwd").with_folder("..")).await, format!("{base}\n"));
    let missing = shell.run(ShellCommand::new("echo ran").with_folder("missing")).await.unwrap();
    assert!(missing.exit_code == 126 && !missing.text.contains("ran\n"), "{missing:?}");
    assert_eq!(ok(shell, "pwd; echo ~").await, format!("{base}/{odd}\n{}\n", shell.home()));

    ok(shell, "rmdir \"$PWD\"").await;
    assert!(ok(shell, "true").await.contains("is gone"), "a lost folder must be reported");
    assert_eq!(shell.cwd(), shell.start_folder());
}

async fn terminal(shell: &Shell) {
    let probe = "[ -t 0 ] && [ -t 1 ] && echo yes || echo no";
    assert_eq!(ok(shell, probe).await, "no\n");
    let command = ShellCommand::new(format!("export IN_PTY=1; {probe}; (exit 3)")).with_pty(true);
    let output = shell.run(command).await.unwrap();
    assert_eq!((output.text.trim(), output.exit_code), ("yes", 3));
    assert_eq!(ok(shell, "echo $IN_PTY").await, "1\n");
}
