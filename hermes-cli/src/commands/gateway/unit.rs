//! The gateway as a service of systemd or launchd.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use hermes_home::HomeDir;

use super::process::{STOP_PATIENCE, arguments};
use crate::failure::{Failure, Outcome};
use crate::output;

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    SystemdUser,
    SystemdSystem,
    Launchd,
}

/// The service of one profile, under the name that the original gives it.
pub(super) struct Unit {
    manager: Manager,
    name: String,
    pub(super) file: PathBuf,
    dir: HomeDir,
}

/// What a service runs.
struct Launch {
    command: Vec<String>,
    variables: [(&'static str, String); 2],
    folder: String,
}

fn user_folder() -> Outcome<PathBuf> {
    std::env::home_dir().ok_or_else(|| Failure::new("there is no home folder; set HOME"))
}

impl Unit {
    pub(super) fn new(dir: &HomeDir, system: bool) -> Outcome<Self> {
        let profile = dir.profile_name();
        let suffix = if profile == "default" { String::new() } else { format!("-{profile}") };
        let service = format!("hermes-gateway{suffix}.service");
        let (manager, name, file) = match (std::env::consts::OS, system) {
            ("linux", true) => (
                Manager::SystemdSystem,
                service.clone(),
                PathBuf::from("/etc/systemd/system").join(service),
            ),
            ("linux", false) => {
                let config = std::env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty());
                let config = config.map_or_else(
                    || user_folder().map(|it| it.join(".config")),
                    |it| Ok(it.into()),
                )?;
                (Manager::SystemdUser, service.clone(), config.join("systemd/user").join(service))
            }
            ("macos", false) => {
                let label = format!("ai.hermes.gateway{suffix}");
                let file = user_folder()?.join(format!("Library/LaunchAgents/{label}.plist"));
                (Manager::Launchd, label, file)
            }
            _ => {
                return Err(Failure::usage(
                    "that kind of service cannot be installed on this system",
                ));
            }
        };
        Ok(Self { manager, name, file, dir: dir.clone() })
    }

    /// The service that runs this very home. One of the same name may run another `HERMES_HOME`.
    pub(super) fn installed(dir: &HomeDir) -> Option<Self> {
        let home = dir.path().to_string_lossy();
        let marks = [quote(&format!("HERMES_HOME={home}")), xml(&home)];
        let runs_it = |unit: &Self| {
            std::fs::read_to_string(&unit.file)
                .is_ok_and(|text| marks.iter().any(|it| text.contains(it)))
        };
        [false, true].into_iter().filter_map(|system| Self::new(dir, system).ok()).find(runs_it)
    }

    fn text(&self) -> Outcome<String> {
        let program = std::env::current_exe()?.to_string_lossy().into_owned();
        let launch = Launch {
            command: [program].into_iter().chain(arguments(&self.dir)).collect(),
            variables: [
                ("HERMES_HOME", self.dir.path().to_string_lossy().into()),
                (
                    "PATH",
                    std::env::var("PATH").unwrap_or_else(|_| "/usr/local/bin:/usr/bin:/bin".into()),
                ),
            ],
            folder: user_folder()?.to_string_lossy().into(),
        };
        let user = || {
            std::env::var("SUDO_USER").or(std::env::var("USER")).unwrap_or_else(|_| "root".into())
        };
        Ok(match self.manager {
            Manager::SystemdUser => systemd(&launch, None),
            Manager::SystemdSystem => systemd(&launch, Some(&user())),
            Manager::Launchd => {
                launchd(&launch, &self.name, &self.dir.join("logs/gateway.out").to_string_lossy())
            }
        })
    }

    pub(super) fn install(&self, force: bool) -> Outcome {
        let (text, file) = (self.text()?, self.file.display());
        if !force && std::fs::read(&self.file).is_ok_and(|old| old != text.as_bytes()) {
            return Err(Failure::new(format!(
                "{file} holds a different service; --force replaces it"
            )));
        }
        hermes_files::create_private_dir(self.dir.join("logs"))?;
        hermes_files::write_atomic(&self.file, text)?;
        #[cfg(unix)]
        std::fs::set_permissions(&self.file, std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        output::line(format_args!("Wrote {file}. `hermes gateway start` starts it."));
        if self.manager != Manager::Launchd {
            match self.ask(&["daemon-reload"]).and_then(|()| self.ask(&["enable", &self.name])) {
                Err(failure) => {
                    output::warn(format_args!("it is not enabled: {}", failure.message))
                }
                Ok(()) if self.manager == Manager::SystemdUser => {
                    output::note(
                        "`loginctl enable-linger` keeps it running while you are logged out.",
                    );
                }
                Ok(()) => {}
            }
        }
        Ok(())
    }

    pub(super) fn uninstall(&self) -> Outcome {
        if self.manager != Manager::Launchd
            && let Err(failure) = self.ask(&["disable", &self.name])
        {
            output::warn(failure.message);
        }
        std::fs::remove_file(&self.file)?;
        output::line(format_args!("Removed {}.", self.file.display()));
        Ok(())
    }

    pub(super) fn start(&self) -> Outcome {
        let started = match self.manager {
            // It may still be loaded, after a clean exit.
            Manager::Launchd => self
                .ask(&["load", &self.file.to_string_lossy()])
                .or(self.ask(&["start", &self.name])),
            _ => self.ask(&["start", &self.name]),
        };
        let instead = "after `hermes gateway uninstall` it starts without a service manager";
        started.map_err(|failure| Failure::new(format!("{}; {instead}", failure.message)))
    }

    pub(super) fn stop(&self) -> Outcome {
        match self.manager {
            Manager::Launchd => self.ask(&["unload", &self.file.to_string_lossy()]),
            _ => self.ask(&["stop", &self.name]),
        }
    }

    fn ask(&self, words: &[&str]) -> Outcome {
        let program = if self.manager == Manager::Launchd { "launchctl" } else { "systemctl" };
        let mut command = Command::new(program);
        command.args((self.manager == Manager::SystemdUser).then_some("--user")).args(words);
        let problem = match command.stdin(Stdio::null()).output() {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => output::one_line(&String::from_utf8_lossy(&output.stderr)),
            Err(error) => error.to_string(),
        };
        Err(Failure::new(format!("`{program} {}` failed: {problem}", words.join(" "))))
    }
}

/// One word of a systemd setting.
fn quote(word: &str) -> String {
    let escaped = word.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("\"{}\"", escaped.replace('%', "%%"))
}

/// `KillMode=mixed` signals the gateway alone, so that the commands of its turns can finish.
fn systemd(launch: &Launch, user: Option<&str>) -> String {
    let word = |(at, word): (usize, &String)| {
        if at == 0 { quote(word) } else { quote(word).replace('$', "$$") }
    };
    let command = launch.command.iter().enumerate().map(word).collect::<Vec<_>>().join(" ");
    let [home, path] =
        launch.variables.each_ref().map(|(name, value)| quote(&format!("{name}={value}")));
    let target = if user.is_some() { "multi-user" } else { "default" };
    let user = user.map(|user| format!("User={user}\n")).unwrap_or_default();
    let seconds = STOP_PATIENCE.as_secs();
    format!(
        "[Unit]\n\
         Description=Hermes gateway\n\
         After=network-online.target\n\
         Wants=network-online.target\n\
         \n\
         [Service]\n\
         {user}\
         ExecStart={command}\n\
         Environment={home}\n\
         Environment={path}\n\
         WorkingDirectory=~\n\
         Restart=on-failure\n\
         RestartSec=10\n\
         KillMode=mixed\n\
         TimeoutStopSec={seconds}\n\
         \n\
         [Install]\n\
         WantedBy={target}.target\n"
    )
}

fn xml(text: &str) -> String {
    format!(
        "<string>{}</string>",
        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
    )
}

fn launchd(launch: &Launch, label: &str, log: &str) -> String {
    let command: String = launch.command.iter().map(|word| xml(word)).collect();
    let variable = |(name, value): &(&str, String)| format!("<key>{name}</key>{}", xml(value));
    let variables: String = launch.variables.iter().map(variable).collect();
    let (label, folder, log, seconds) =
        (xml(label), xml(&launch.folder), xml(log), STOP_PATIENCE.as_secs());
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key>{label}
  <key>ProgramArguments</key><array>{command}</array>
  <key>EnvironmentVariables</key><dict>{variables}</dict>
  <key>WorkingDirectory</key>{folder}
  <key>StandardErrorPath</key>{log}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>{seconds}</integer>
</dict>
</plist>
"#
    )
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn launch() -> Launch {
        Launch {
            command: vec!["/opt/my apps/hermes".into(), "-p".into(), "$work".into()],
            variables: [("HERMES_HOME", "/home/a \"b\" & 100%".into()), ("PATH", "/bin".into())],
            folder: "/home/<a>".into(),
        }
    }

    #[test]
    fn a_systemd_unit_quotes_its_words() {
        let unit = systemd(&launch(), Some("ana"));
        assert!(unit.contains("User=ana\nExecStart=\"/opt/my apps/hermes\" \"-p\" \"$$work\"\n"));
        assert!(unit.contains(r#"Environment="HERMES_HOME=/home/a \"b\" & 100%%""#));
    }

    #[test]
    #[ignore = "needs Python"]
    fn pythons_plistlib_reads_the_launchd_service() {
        let read = "import sys, json, plistlib; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))";
        let mut python = Command::new("python3");
        let mut python =
            python.args(["-c", read]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        python
            .stdin
            .take()
            .unwrap()
            .write_all(launchd(&launch(), "label", "/log").as_bytes())
            .unwrap();
        let plist: serde_json::Value =
            serde_json::from_slice(&python.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(plist["ProgramArguments"], serde_json::json!(launch().command));
        assert_eq!(plist["EnvironmentVariables"]["HERMES_HOME"], launch().variables[0].1);
        assert_eq!(plist["WorkingDirectory"], "/home/<a>");
    }
}
