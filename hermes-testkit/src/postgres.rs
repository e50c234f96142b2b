//! A real PostgreSQL server of a test's own.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

/// A copy of the cluster that `.ci/setup/postgres.sh` makes, running on loopback as `nobody`. It
/// is stopped and removed when dropped.
pub struct Postgres {
    install: PathBuf,
    data: PathBuf,
    port: u16,
}

impl Postgres {
    /// The password in [`url`](Self::url), as it is written there.
    pub const PASSWORD: &str = "s3cr%40t%2Fpw";

    /// Starts a server that has pgvector, and offers TLS with a certificate for `localhost`.
    pub fn start() -> Self {
        let install = std::env::var_os("HERMES_TEST_POSTGRES").map(PathBuf::from);
        Self::start_from(install.expect("HERMES_TEST_POSTGRES is set by .ci/setup/postgres.sh"))
    }

    /// Starts a server on which pgvector is not installed.
    pub fn start_without_pgvector() -> Self {
        let install = std::env::var_os("HERMES_TEST_POSTGRES_PLAIN").map(PathBuf::from);
        Self::start_from(
            install.expect("HERMES_TEST_POSTGRES_PLAIN is set by .ci/setup/postgres.sh"),
        )
    }

    fn start_from(install: PathBuf) -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
        let port = free.expect("a free port").port();
        let data = install.with_file_name(format!("cluster-{}-{port}", std::process::id()));
        run(Command::new("cp").arg("-a").arg(install.join("template")).arg(&data));
        let server = Self { install, data, port };
        server.resume();
        server
    }

    /// The URL of its database, for the role that owns it.
    pub fn url(&self) -> String {
        format!("postgres://hermes:{}@127.0.0.1:{}/postgres", Self::PASSWORD, self.port)
    }

    /// A file of the cluster: `ca.crt` signed its certificate, and `stranger.crt` did not.
    pub fn file(&self, name: &str) -> PathBuf {
        self.data.join(name)
    }

    /// One of PostgreSQL's programs, such as `pg_dump`.
    pub fn program(&self, name: &str) -> Command {
        Command::new(self.install.join("bin").join(name))
    }

    /// Runs SQL, and returns its rows, one a line.
    pub fn sql(&self, sql: &str) -> String {
        run(self.program("psql").args(["-XAtq", "-v", "ON_ERROR_STOP=1", &self.url(), "-c", sql]))
    }

    /// Stops the server as a crash would, so that it must recover from its log.
    pub fn crash(&self) {
        run(&mut self.control(&["stop", "--mode=immediate"]));
    }

    /// Starts the server again, and waits until it answers.
    pub fn resume(&self) {
        let options = format!(
            "-p {} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c ssl=on \
             -c recovery_init_sync_method=syncfs",
            self.port
        );
        run(&mut self.control(&["start", "--timeout=300", "--log=log", "-o", &options]));
    }

    fn control(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("setpriv");
        command.args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"]);
        command.arg(self.install.join("bin/pg_ctl")).args(arguments);
        command.arg("--pgdata").arg(&self.data).current_dir(&self.data);
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.control(&["stop", "--mode=immediate"]).output();
        let _ = std::fs::remove_dir_all(&self.data);
    }
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().expect("the program exists");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}
