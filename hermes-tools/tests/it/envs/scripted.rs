//! The scripted environment must keep up with the scripts that a shell sends.

use hermes_tools::testing::ScriptedEnv;
use hermes_tools::{EnvErrorKind, FileKind, ShellCommand, Shells};

use super::owner_shell;

#[tokio::test]
async fn answers_commands_and_keeps_files() {
    let env = ScriptedEnv::new().with_reply("deploy", "no\n", 2).with_file("src/a", "hello");
    let shell = owner_shell(&Shells::new(env.clone())).await;

    let output = shell.run(ShellCommand::new("./deploy 'it'\nnow").with_input("y")).await.unwrap();
    assert_eq!((output.text.as_str(), output.exit_code), ("no\n", 2));
    assert_eq!(shell.spawn("other").await.unwrap().wait().await.unwrap(), 127);
    assert_eq!(env.commands(), ["./deploy 'it'\nnow", "other"]);

    assert_eq!(shell.stat("src").await.unwrap().unwrap().kind, FileKind::Folder);
    assert_eq!(shell.stat("src/a").await.unwrap().unwrap().size, 5);
    assert_eq!(shell.read("src/a", 1, 3).await.unwrap(), b"ell");
    assert_eq!(shell.canonical("src/../b").await.unwrap(), "/workspace/b");
    shell.write("it's\nodd", b"\0\xff").await.unwrap();
    shell.set_mode("it's\nodd", 0o600).await.unwrap();
    assert_eq!(env.file("it's\nodd").unwrap(), b"\0\xff");
    shell.remove("it's\nodd").await.unwrap();
    assert_eq!(shell.read("it's\nodd", 0, 1).await.unwrap_err().kind(), EnvErrorKind::NotFound);
    shell.replace_folder("src", &[("b/c".into(), b"new".into())]).await.unwrap();
    assert_eq!((env.file("src/a"), env.file("src/b/c")), (None, Some(b"new".into())));
}
