//! An environment that runs nothing.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio::sync::Notify;

use crate::env::{GREETING, lock};
use crate::{
    EnvError, EnvInfo, ExecutionEnv, OpenRequest, Process, ProcessEvent, SpawnRequest, Workspace,
};

const FOLDER: &str = "/workspace";

/// An environment for tests of an agent. It answers commands from a script and keeps files in
/// memory, starting in `/workspace`. Clones, and all users, share the files and the record.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use hermes_tools::{Shells, testing::ScriptedEnv};
///
/// let env = ScriptedEnv::new().with_reply("make", "built\n", 0).with_file("a.txt", "hello");
/// let shell = Shells::new(env.clone()).shell(&"ana".into(), &"first".into()).await?;
/// assert_eq!(shell.run("make test").await?.text, "built\n");
/// assert_eq!(shell.read("a.txt", 0, 100).await?, b"hello");
/// assert_eq!(env.commands(), ["make test"]);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct ScriptedEnv(Arc<Mutex<World>>);

#[derive(Debug, Default)]
struct World {
    replies: Vec<(String, String, u8)>,
    commands: Vec<String>,
    files: BTreeMap<String, Vec<u8>>,
}

impl ScriptedEnv {
    /// An environment with no files, in which every command fails with status 127.
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers each command that contains `part`. The first reply that fits is used.
    pub fn with_reply(
        self,
        part: impl Into<String>,
        output: impl Into<String>,
        status: u8,
    ) -> Self {
        lock(&self.0).replies.push((part.into(), output.into(), status));
        self
    }

    /// Adds a file.
    pub fn with_file(self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        lock(&self.0).files.insert(absolute(path), content.into());
        self
    }

    /// A file's content now.
    pub fn file(&self, path: &str) -> Option<Vec<u8>> {
        lock(&self.0).files.get(&absolute(path)).cloned()
    }

    /// The commands so far.
    pub fn commands(&self) -> Vec<String> {
        lock(&self.0).commands.clone()
    }
}

fn absolute(path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { format!("{FOLDER}/{path}") }
}

#[async_trait]
impl ExecutionEnv for ScriptedEnv {
    fn info(&self) -> EnvInfo {
        EnvInfo { persistent: true, ..EnvInfo::new("scripted") }
    }

    async fn open(&self, _: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        Ok(Box::new(Place(self.clone())))
    }
}

struct Place(ScriptedEnv);

#[async_trait]
impl Workspace for Place {
    async fn spawn(&self, _: &SpawnRequest) -> Result<Box<dyn Process>, EnvError> {
        let events = Mutex::new([ProcessEvent::Stdout(GREETING.into())].into());
        Ok(Box::new(PretendBash { env: self.0.clone(), events, more: Notify::new() }))
    }
}

/// Recognises the scripts that [`Shell`](crate::Shell) sends, and answers as they would.
struct PretendBash {
    env: ScriptedEnv,
    events: Mutex<VecDeque<ProcessEvent>>,
    more: Notify,
}

#[async_trait]
impl Process for PretendBash {
    async fn read(&self) -> Result<ProcessEvent, EnvError> {
        loop {
            if let Some(event) = lock(&self.events).pop_front() {
                return Ok(event);
            }
            self.more.notified().await;
        }
    }

    async fn write(&self, bytes: &[u8]) -> Result<(), EnvError> {
        let Some(end) = bytes.iter().position(|&byte| byte == 0) else { return Ok(()) };
        let (script, input) = (String::from_utf8_lossy(&bytes[..end]), &bytes[end + 1..]);
        let after = |prefix| script.strip_prefix(prefix).and_then(first_word);
        let (mut world, mut events) = (lock(&self.env.0), lock(&self.events));
        let (stdout, status) = if let Some(id) = after("id=") {
            let records = format!("{id}:started\x001\0\0{id}:ended\0");
            events.push_back(ProcessEvent::Stderr(records.into()));
            let (output, status) = world.command(&String::from_utf8_lossy(input));
            (format!("{output}\x1e{id}:{status:03}").into(), 0)
        } else if let Some(path) = after("path=") {
            match world.file_call(path, script.lines().last().unwrap_or_default(), input) {
                Ok(stdout) => (stdout, 0),
                Err(status) => (Vec::new(), status),
            }
        } else if script.contains("$HOME") {
            (format!("/home\0{FOLDER}").into(), 0)
        } else {
            (Vec::new(), 0)
        };
        events.extend([ProcessEvent::Stdout(stdout), ProcessEvent::Exited(status)]);
        self.more.notify_one();
        Ok(())
    }

    async fn close_input(&self) -> Result<(), EnvError> {
        Ok(())
    }
}

fn first_word(text: &str) -> Option<String> {
    shlex::Shlex::new(text).next()
}

impl World {
    fn command(&mut self, body: &str) -> (String, u8) {
        let command = body.split_once("builtin eval -- ").and_then(|(_, rest)| first_word(rest));
        let command = command.unwrap_or_default();
        self.commands.push(command.clone());
        match self.replies.iter().find(|(part, ..)| command.contains(part)) {
            Some((_, output, status)) => (output.clone(), *status),
            None => (format!("no reply is scripted for `{command}`\n"), 127),
        }
    }

    /// The output, or the status, of a function in `files.sh`.
    fn file_call(&mut self, path: String, call: &str, input: &[u8]) -> Result<Vec<u8>, i32> {
        let inside = format!("{}/", path.trim_end_matches('/'));
        let is_folder = path == FOLDER || self.files.keys().any(|file| file.starts_with(&inside));
        let words: Vec<_> = call.split(' ').collect();
        let number = |at: usize| words.get(at).and_then(|word| word.parse().ok()).unwrap_or(0);
        match (words[0], self.files.get(&path)) {
            ("canonical", _) => return Ok(path.into()),
            ("describe", _) if is_folder => return Ok("folder 0 755 0".into()),
            ("describe", Some(file)) => return Ok(format!("file {} 644 0", file.len()).into()),
            ("read_part" | "replace", _) if is_folder => return Err(4),
            ("read_part", Some(file)) => {
                return Ok(file.iter().skip(number(1)).take(number(2)).copied().collect());
            }
            ("replace", _) => drop(self.files.insert(path, input.to_vec())),
            ("remove", Some(_)) => drop(self.files.remove(&path)),
            ("unpack", _) => self.unpack(&inside, input).map_err(|_| 1)?,
            (_, Some(_)) => {}
            (_, None) => return Err(3),
        }
        Ok(Vec::new())
    }

    fn unpack(&mut self, inside: &str, archive: &[u8]) -> std::io::Result<()> {
        self.files.retain(|file, _| !file.starts_with(inside));
        for entry in tar::Archive::new(archive).entries()? {
            let (mut entry, mut content) = (entry?, Vec::new());
            std::io::copy(&mut entry, &mut content)?;
            self.files.insert(format!("{inside}{}", entry.path()?.display()), content);
        }
        Ok(())
    }
}
