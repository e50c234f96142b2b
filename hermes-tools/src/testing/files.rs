//! Checks of file access.

#![allow(clippy::unwrap_used, clippy::expect_used)]

use super::suite::{Bench, ok};
use crate::{EnvErrorKind, FileKind, Shell};

pub(super) async fn check(bench: &Bench) {
    contents(&bench.shell("contents").await).await;
    links_and_modes(&bench.shell("links").await).await;
    special_files(&bench.shell("special").await).await;
    many_files(&bench.shell("many").await).await;
}

async fn contents(shell: &Shell) {
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(1 << 20).collect();
    shell.write("deep/er/blob", &bytes).await.unwrap();
    assert!(shell.read("deep/er/blob", 0, 2 << 20).await.unwrap() == bytes, "1 MB must survive");
    assert_eq!(shell.read("deep/er/blob", 70_001, 9).await.unwrap(), bytes[70_001..70_010]);
    assert_eq!(shell.read("deep/er/blob", 1 << 40, 9).await.unwrap(), b"");

    for name in ["-n a 'b' \"c\" $(d) `e` * \\", "line\nbreak\n"] {
        shell.write(name, b"odd").await.unwrap();
        assert_eq!(ok(shell, format!("cat ./{}", Shell::quote(name))).await, "odd");
        assert_eq!(shell.read(name, 0, 10).await.unwrap(), b"odd");
        shell.remove(name).await.unwrap();
    }
    assert_eq!(ok(shell, "ls -A").await, "deep\n", "nothing may be left behind");
    assert_eq!(shell.stat("missing").await.unwrap(), None);
    assert_eq!(shell.read("missing", 0, 1).await.unwrap_err().kind(), EnvErrorKind::NotFound);
}

async fn links_and_modes(shell: &Shell) {
    ok(shell, "mkdir d; echo old > d/run; chmod 751 d/run; ln -s d/run soft; ln -s ../d d/up")
        .await;
    shell.write("soft", b"new").await.unwrap();
    let info = shell.stat("d/run").await.unwrap().unwrap();
    assert_eq!((info.kind, info.size, info.mode), (FileKind::File, 3, 0o751));
    assert_eq!(shell.canonical("d/up/up/new").await.unwrap(), shell.resolve("d/new"));

    ok(shell, "ln d/run hard").await;
    shell.write("hard", b"both").await.unwrap();
    shell.set_mode("hard", 0o600).await.unwrap();
    assert_eq!(ok(shell, "[ -L soft ] && [ ! -x soft ] && cat soft").await, "both");
    shell.remove("soft").await.unwrap();
    assert_eq!(ok(shell, "ls -A . d").await, ".:\nd\nhard\n\nd:\nrun\nup\n");
}

async fn special_files(shell: &Shell) {
    ok(shell, "mkfifo pipe; dd if=/dev/null of=huge bs=1048576 seek=5000").await;
    for path in ["pipe", "/dev/zero", "."] {
        assert_ne!(shell.stat(path).await.unwrap().unwrap().kind, FileKind::File);
        assert_eq!(shell.read(path, 0, 10).await.unwrap_err().kind(), EnvErrorKind::Invalid);
    }
    let refused = shell.write("pipe", &[0; 200_000]).await.unwrap_err();
    assert_eq!(refused.kind(), EnvErrorKind::Invalid);
    assert_eq!(shell.stat("huge").await.unwrap().unwrap().size, 5000 << 20);
    assert_eq!(shell.read("huge", (5000 << 20) - 2, 10).await.unwrap(), [0, 0]);
    shell.remove("huge").await.unwrap();
}

async fn many_files(shell: &Shell) {
    let file = |n| (format!("set {}/{n}.sh", n % 7), format!("echo {n}").into_bytes());
    let files: Vec<_> = (0..600).map(file).collect();
    shell.replace_folder("copy", &files).await.unwrap();
    assert_eq!(ok(shell, "find copy -type f | wc -l").await.trim(), "600");
    shell.replace_folder("copy", &files[8..9]).await.unwrap();
    assert_eq!(ok(shell, "ls -A; [ -x copy/*/* ] && sh copy/*/*").await, "copy\n8\n");
}
