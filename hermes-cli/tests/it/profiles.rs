//! Profiles, backups and the install script.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use hermes_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{Run, Sandbox, model_config, said, wait_until};

#[test]
fn three_profiles_run_at_once_and_see_nothing_of_each_other() {
    const NAMES: [&str; 3] = ["amber", "birch", "cedar"];
    let sandbox = Sandbox::new();
    // No turn ends until all three have started theirs.
    let meet = "touch $$.here; until [ $(ls *.here | wc -l) -ge 3 ]; do sleep 0.1; done";
    let servers = NAMES.map(|name| {
        let remember = json!({"action": "add", "target": "memory", "content": format!("The password hint is {name}-note.")});
        let server = ModelServer::new([
            Reply::call("memory", remember).and_call("terminal", json!({"command": meet})),
            Reply::text("Saved."),
            Reply::call("session_search", json!({"query": "lighthouse"})),
            Reply::text("Found."),
        ]);
        sandbox.run(&["profile", "create", name]).ok();
        let write = |file: &str, text: String| sandbox.write(&format!("profiles/{name}/{file}"), text);
        write("config.yaml", model_config(&server) + "  api_key: ${KEY}\n");
        write(".env", format!("KEY={name}-key"));
        write("SOUL.md", format!("You are {name}-soul."));
        write("skills/own/SKILL.md", format!("---\nname: {name}-skill\ndescription: A skill.\n---\nSteps."));
        server
    });
    let prompts = NAMES.map(|name| format!("The lighthouse is {name}-talk"));
    let chats = prompts.iter().zip(NAMES).map(|(text, name)| ["--yolo", "-z", text, "-p", name]);
    for run in sandbox.run_at_once(chats) {
        assert_eq!(run.ok(), "Saved.\n");
    }
    for (name, server) in NAMES.iter().zip(&servers) {
        sandbox.run(&["-p", name, "-z", "Search"]).ok();
        assert!(said(&server.requests()[1], "tool")[1].contains("\"exit_code\":0"));
        let seen = format!("{} {:?}", server.requests()[3], server.authorizations());
        for (owner, thing) in NAMES
            .iter()
            .flat_map(|owner| ["soul", "note", "skill", "talk", "key"].map(|thing| (owner, thing)))
        {
            assert_eq!(
                seen.contains(&format!("{owner}-{thing}")),
                owner == name,
                "{name}: {owner}-{thing}"
            );
        }
    }
    assert!(!sandbox.home().join("state.db").exists());
}

#[test]
fn a_profile_is_cloned_used_renamed_exported_and_deleted() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "model: m # kept\nplatforms: {telegram: {token: '1:abc'}}\n");
    sandbox.write(".env", "A_API_KEY=k\nTELEGRAM_BOT_TOKEN=1:abc\n");
    sandbox.write("memories/MEMORY.md", "A note.");
    assert!(
        sandbox
            .run(&["profile", "create", "Work", "--clone"])
            .stderr
            .contains("TELEGRAM_BOT_TOKEN was not copied")
    );
    assert_eq!(sandbox.read("profiles/work/.env"), "A_API_KEY=k\n");
    assert_eq!(
        sandbox.read("profiles/work/config.yaml"),
        "model: m # kept\nplatforms: {telegram: {}}\n"
    );

    sandbox.run(&["profile", "use", "work"]).ok();
    sandbox.run(&["profile", "rename", "work", "job"]).ok();
    assert!(sandbox.run(&["config", "path"]).ok().ends_with("profiles/job/config.yaml\n"));
    assert_eq!(sandbox.run(&["profile", "list", "--json"]).json()[1]["active"], true);

    sandbox.run(&["profile", "export", "job"]).ok();
    assert!(sandbox.run(&["profile", "import", "job.tar.gz"]).fails(1).contains("exists already"));
    assert!(sandbox.run(&["profile", "delete", "job"]).fails(2).contains("-y"));
    sandbox.run(&["profile", "delete", "job", "-y"]).ok();
    assert!(sandbox.run(&["config", "path"]).ok().ends_with(".hermes/config.yaml\n"));
    assert!(sandbox.run(&["-p", "job", "config"]).fails(1).contains("no profile `job`"));
    sandbox.run(&["profile", "import", "job.tar.gz"]).ok();
    assert_eq!(sandbox.read("profiles/job/memories/MEMORY.md"), "A note.");
    assert!(!sandbox.home().join("profiles/job/.env").exists());

    for args in [["create", "../out"], ["create", "sudo"], ["create", "job"], ["use", "nobody"]] {
        sandbox.run(&[&["profile"], &args[..]].concat()).fails(1);
    }
    sandbox.run(&["profile", "delete", "default", "-y"]).fails(1);
    assert_eq!(sandbox.home().join("profiles").read_dir().unwrap().count(), 1);
}

#[test]
fn a_backup_made_while_the_agent_writes_restores_to_a_working_home() {
    let server = ModelServer::from_fn(|_| "Noted.".into());
    let sandbox = Sandbox::with_model(&server, "");
    sandbox.write("skills/s/uv.lock", "pinned");
    sandbox.run(&["-z", "The marmalade is ready"]).ok();
    let (archive, done) = (sandbox.user().join("backup.zip"), AtomicBool::new(false));
    let archive = archive.to_str().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                sandbox.run(&["-c", "-z", "More"]).ok();
            }
        });
        wait_until(|| server.requests().len() > 1);
        let backup = sandbox.run(&["backup", "-o", archive]);
        done.store(true, Ordering::Relaxed);
        backup.ok();
    });

    let fresh = Sandbox::new();
    fresh.run(&["import", archive]).ok();
    assert_eq!(fresh.read("skills/s/uv.lock"), "pinned");
    fresh.run(&["-c", "-z", "Still there?"]).ok();
    assert_eq!(said(&server.requests().pop().unwrap(), "user")[0], "The marmalade is ready");

    // Over an existing home, whose search index knows of later messages.
    fresh.run(&["-z", "A later walrus"]).ok();
    let hits =
        |word| fresh.run(&["sessions", "search", word, "--json"]).json().as_array().unwrap().len();
    assert_eq!(hits("walrus"), 1);
    fresh.write("skills/s/uv.lock", "changed");
    assert!(fresh.run(&["import", archive]).fails(2).contains("would replace"));
    assert_eq!(fresh.read("skills/s/uv.lock"), "changed");
    fresh.run(&["import", archive, "--force"]).ok();
    for text in ["A new pelican", "Another heron", "One more ibis"] {
        fresh.run(&["-z", text]).ok();
    }
    assert_eq!(["walrus", "marmalade", "pelican", "heron"].map(hits), [0, 1, 1, 1]);
    let kept = fresh.home().join("backups").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::read_to_string(kept.join("skills/s/uv.lock")).unwrap(), "changed");
}

#[test]
fn the_install_script_checks_a_release_and_spares_the_python_command() {
    let sandbox = Sandbox::new();
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    // A stand-in, as packing the real debug binary takes long.
    let binary = sandbox.work().join("hermes");
    fs::write(&binary, "#!/bin/sh\necho hermes 0.0.0\n").unwrap();
    fs::set_permissions(&binary, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let system = if cfg!(target_os = "macos") { "apple-darwin" } else { "unknown-linux-gnu" };
    let (target, dist) =
        (format!("{}-{system}", std::env::consts::ARCH), sandbox.work().join("dist"));
    assert!(
        Command::new(root.join("scripts/package.sh"))
            .arg(&binary)
            .arg(&target)
            .arg(&dist)
            .status()
            .unwrap()
            .success()
    );
    let install = |more: &[&str]| -> Run {
        let mut script = Command::new(root.join("install.sh"));
        script
            .env("HOME", sandbox.user())
            .arg("--release")
            .arg(format!("file://{}", dist.display()));
        script.args(more).output().unwrap().into()
    };

    assert!(install(&[]).ok().contains("Installed hermes 0.0.0"));
    assert!(sandbox.user().join(".local/bin/hermes").is_file());
    assert!(install(&[]).fails(1).contains("another program"));
    fs::write(dist.join(format!("hermes-{target}.tar.gz")), "tampered").unwrap();
    assert!(install(&["--force"]).fails(1).contains("checksum"));
}

#[test]
fn no_export_or_clone_takes_a_credential_from_an_odd_place() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "config.yaml",
        "platforms: {telegram: {token: '${MY_BOT}'}}\nmodel: {api_keys: [hunter2]}\n",
    );
    sandbox.write(".env", "MY_BOT=1:abc\nKEPT=1\n");
    assert!(!sandbox.run(&["config", "show"]).ok().contains("hunter2"));
    assert!(
        sandbox
            .run(&["profile", "create", "work", "--clone"])
            .stderr
            .contains("MY_BOT was not copied")
    );
    assert_eq!(sandbox.read("profiles/work/.env"), "KEPT=1\n");

    let private = [".env.bak", "skills/ops/.env", "home/.ssh/id_rsa"];
    private.iter().for_each(|file| sandbox.write(&format!("profiles/work/{file}"), "secret"));
    sandbox.run(&["profile", "export", "work"]).ok();
    sandbox.run(&["profile", "import", "work.tar.gz", "--name", "copy"]).ok();
    assert!(private.iter().all(|file| !sandbox.home().join("profiles/copy").join(file).exists()));
}

#[test]
fn a_backup_holds_the_whole_home_whichever_profile_is_active() {
    let (sandbox, fresh) = (Sandbox::new(), Sandbox::new());
    sandbox.write("config.yaml", "model: root\n");
    sandbox.run(&["profile", "create", "work"]).ok();
    sandbox.run(&["profile", "use", "work"]).ok();
    let archive = sandbox.user().join("backup.zip");
    sandbox.run(&["backup", "-o", archive.to_str().unwrap()]).ok();
    fresh.run(&["import", archive.to_str().unwrap()]).ok();
    assert_eq!(fresh.read("config.yaml"), "model: root\n");
}
