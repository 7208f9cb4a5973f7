//! A throwaway PostgreSQL on loopback.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::PathBuf,
    process::Command,
};

use tempfile::TempDir;

use crate::process::{Process, free_port};

pub struct Postgres {
    folder: TempDir,
    port: u16,
}

/// Debian keeps the server's programs off the `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin").join(name))
        .filter(|path| path.exists())
        .max()
        .unwrap_or(name.into())
}

impl Postgres {
    /// A server with an empty database, whose owner may open five connections as on the smallest plan.
    pub fn start() -> Self {
        let this = Self { folder: TempDir::new().unwrap(), port: free_port() };
        fs::set_permissions(this.folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        this.run(
            program("initdb"),
            &[
                "-D",
                "data",
                "-U",
                "postgres",
                "-A",
                "trust",
                "-E",
                "UTF8",
                "--no-locale",
                "--no-sync",
            ],
        );
        this.resume();
        this.as_superuser("CREATE ROLE reaper LOGIN CONNECTION LIMIT 5");
        this.as_superuser("CREATE DATABASE reaper OWNER reaper");
        this
    }

    pub fn url(&self) -> String {
        format!("postgres://reaper:pg-5ecret@127.0.0.1:{}/reaper", self.port)
    }

    /// A PgBouncer in front of it, with its defaults but for the mode. Also gives its URL.
    pub async fn pooler(&self, mode: &str) -> (Process, String) {
        let port = free_port();
        let settings = format!(
            "[databases]\nreaper = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = users\npool_mode = {mode}\n",
            self.port
        );
        fs::write(self.folder.path().join("pgbouncer.ini"), settings).unwrap();
        fs::write(self.folder.path().join("users"), r#""reaper" """#).unwrap();
        let mut command = Command::new("pgbouncer");
        command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
        if self.is_root() {
            command.args(["-u", "postgres"]);
        }
        let mut pooler =
            Process::spawn(command.arg("pgbouncer.ini").current_dir(self.folder.path()));
        pooler.listens(port).await;
        (pooler, format!("postgres://reaper@127.0.0.1:{port}/reaper"))
    }

    /// PostgreSQL and PgBouncer refuse to run as root.
    fn is_root(&self) -> bool {
        self.folder.path().metadata().unwrap().uid() == 0
    }

    pub fn as_superuser(&self, sql: &str) -> String {
        self.psql("postgres", "postgres", sql)
    }

    /// Runs SQL in the reaper's database, as its owner.
    pub fn sql(&self, sql: &str) -> String {
        self.psql("reaper", "reaper", sql)
    }

    fn psql(&self, user: &str, database: &str, sql: &str) -> String {
        fs::write(self.folder.path().join("script.sql"), sql).unwrap();
        let url = format!("postgres://{user}@127.0.0.1:{}/{database}", self.port);
        self.run(program("psql"), &["-XAtq", "-v", "ON_ERROR_STOP=1", "-f", "script.sql", &url])
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Restarts the server with a self-signed certificate, taking the owner only over TLS.
    pub fn require_tls(&self) {
        let request = "req -new -x509 -nodes -subj /CN=localhost -keyout data/server.key -out data/server.crt";
        self.run("openssl".into(), &request.split(' ').collect::<Vec<_>>());
        self.as_superuser("ALTER SYSTEM SET ssl = on");
        let rules = "host all postgres 127.0.0.1/32 trust\nhostssl all reaper 127.0.0.1/32 trust\n";
        fs::write(self.folder.path().join("data/pg_hba.conf"), rules).unwrap();
        self.stop();
        self.resume();
    }

    pub fn stop(&self) {
        self.run(program("pg_ctl"), &["-D", "data", "-m", "immediate", "stop"]);
    }

    pub fn resume(&self) {
        let options =
            format!("-p {} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''", self.port);
        self.run(program("pg_ctl"), &["-D", "data", "-l", "log", "-w", "-o", &options, "start"]);
    }

    fn command(&self, program: PathBuf) -> Command {
        let is_root = self.is_root();
        let mut command = Command::new(if is_root { "runuser".into() } else { program.clone() });
        if is_root {
            command.args(["-u", "postgres", "--"]).arg(program);
        }
        command.current_dir(self.folder.path());
        command
    }

    fn run(&self, program: PathBuf, arguments: &[&str]) -> String {
        let output = self
            .command(program)
            .args(arguments)
            .output()
            .expect("PostgreSQL is installed: run scripts/test");
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = self
            .command(program("pg_ctl"))
            .args(["-D", "data", "-m", "immediate", "stop"])
            .output();
    }
}
