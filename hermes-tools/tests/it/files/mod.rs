//! The file tools. [`check_file_tools`] uses nothing but a shell, so each backend's tests call it.

mod editing;
mod guards;
mod reading;
mod rollback;
mod searching;

use std::path::Path;
use std::sync::Arc;

use hermes_tools::{
    Approvals, EnvError, EnvInfo, ExecutionEnv, FileTools, LocalEnv, OpenRequest, Shell, Shells,
    Workspace,
};
use hermes_types::{Tool, ToolContext, ToolError, ToolOutput, UserId, async_trait};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The tools at work in a new folder.
pub(crate) struct Bench {
    shells: Shells,
    shell: Shell,
    tools: Vec<Arc<dyn Tool>>,
    context: ToolContext,
}

impl Bench {
    async fn new(shells: &Shells, settings: FileTools, name: &str) -> Self {
        let context = ToolContext::new(UserId::owner(), name);
        let shell = shells.of(&context).await.unwrap();
        let tools = settings.tools(shells, &Approvals::new());
        let bench = Self { shells: shells.clone(), shell, tools, context };
        bench.run(&format!("cd \"$(mktemp -d \"$PWD/bench-{name}.XXXXXX\")\" && cd -P .")).await;
        bench
    }

    async fn local(settings: FileTools) -> (Self, TempDir) {
        let folder = TempDir::new().unwrap();
        (Self::new(&Shells::new(LocalEnv::new(folder.path())), settings, "local").await, folder)
    }

    async fn run(&self, command: &str) -> String {
        let output = self.shell.run(command).await.unwrap();
        assert_eq!(output.exit_code, 0, "{command}: {}", output.text);
        output.text
    }

    async fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        self.shell.write(path, content.as_ref()).await.unwrap();
    }

    async fn get(&self, path: &str) -> Vec<u8> {
        self.shell.read(path, 0, 64 << 20).await.unwrap()
    }

    async fn call(&self, tool: &str, arguments: Value) -> Result<ToolOutput, ToolError> {
        let tool = self.tools.iter().find(|offered| offered.spec().name == tool).unwrap();
        tool.call(arguments, &self.context).await
    }

    async fn ok(&self, tool: &str, arguments: Value) -> Value {
        let output = self.call(tool, arguments).await.unwrap();
        assert!(!output.is_error, "{}", output.content);
        serde_json::from_str(&output.content).unwrap()
    }

    /// Asserts that the call fails with a message that holds `complaint`.
    async fn refused(&self, tool: &str, arguments: Value, complaint: &str) {
        let message = match self.call(tool, arguments.clone()).await {
            Ok(output) if output.is_error => output.content,
            Ok(output) => panic!("{tool} {arguments} gave {}", output.content),
            Err(error) => error.to_string(),
        };
        assert!(message.contains(complaint), "{tool} {arguments}: {message}");
    }
}

/// Checks the four tools and a rollback in `shells`.
pub(crate) async fn check_file_tools(shells: &Shells) {
    let bench = async |name| Bench::new(shells, FileTools::new(), name).await;
    reading::awkward_files_end_in_a_usable_result(&bench("awkward").await).await;
    editing::odd_paths_stay_paths(&bench("paths").await).await;
    searching::every_mode_works(&bench("search").await).await;
    rollback::every_byte_comes_back(shells).await;
}

/// This machine, with the tools kept from opening its files themselves.
struct Elsewhere(LocalEnv);

impl Elsewhere {
    fn shells(folder: &Path) -> Shells {
        Shells::new(Self(LocalEnv::new(folder)))
    }
}

#[async_trait]
impl ExecutionEnv for Elsewhere {
    fn info(&self) -> EnvInfo {
        EnvInfo::new("elsewhere")
    }

    async fn open(&self, request: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        self.0.open(request).await
    }
}

#[tokio::test]
async fn the_file_tools_work_on_this_machine() {
    let folder = TempDir::new().unwrap();
    check_file_tools(&Shells::new(LocalEnv::new(folder.path()))).await;
}

#[tokio::test]
async fn the_file_tools_work_through_a_shell_alone() {
    let folder = TempDir::new().unwrap();
    check_file_tools(&Elsewhere::shells(folder.path())).await;
}

#[tokio::test]
async fn the_tools_keep_the_contract_and_their_schemas_are_short() {
    let (bench, _folder) = Bench::local(FileTools::new()).await;
    bench.put("a", "one\n").await;
    let path = bench.shell.resolve("a");
    let samples = [
        json!({"path": path}),
        json!({"path": path, "content": "two\n"}),
        json!({"path": path, "old_string": "two", "new_string": "three"}),
        json!({"pattern": "three"}),
    ];
    for (tool, sample) in bench.tools.iter().zip(samples) {
        hermes_types::testing::check_tool(tool, sample).await;
        assert!(tool.policy().owner_only);
        let size = serde_json::to_string(&tool.spec()).unwrap().len();
        assert!(size < 650, "{} takes {size} bytes", tool.spec().name);
    }
}
