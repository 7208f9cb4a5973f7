//! The other proxies, each on the first core, and the load that drives them from the second.

use std::{fs, path::Path, process::Command};

use reaper_tests::{
    cases::Front,
    gateway::{Gateway, Setup, command},
    process::{Process, binary, free_port},
    site::{Platform, Site},
};
use serde_json::json;
use tempfile::TempDir;

use crate::tools::{cpu, knows_every_app};

pub struct Peer {
    pub name: String,
    pub process: Process,
    pub front: Front,
    /// How many hosts the load is spread over.
    pub hosts: usize,
    _folder: TempDir,
}

fn pinned(core: &str, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", core]).arg(program.as_ref());
    command
}

impl Peer {
    async fn start(name: &str, port: u16, folder: TempDir, command: &mut Command) -> Self {
        let mut process = Process::spawn(command.current_dir(&folder));
        process.listens(port).await;
        Self { name: name.to_owned(), process, front: Front::on(port), hosts: 1, _folder: folder }
    }

    async fn nginx(name: &str, core: &str, servers: impl FnOnce(u16) -> String) -> Self {
        let port = free_port();
        let folder = TempDir::new().unwrap();
        let temporaries = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path .;"))
            .concat();
        let configuration = format!(
            "daemon off; master_process off; pid pid; events {{ worker_connections 4096; }}
             http {{ access_log off; keepalive_requests 100000000; client_max_body_size 0; {temporaries} {} }}",
            servers(port)
        );
        fs::write(folder.path().join("nginx.conf"), configuration).unwrap();
        Self::start(
            name,
            port,
            folder,
            pinned(core, "nginx").args(["-p", ".", "-e", "stderr", "-c", "nginx.conf"]),
        )
        .await
    }

    /// Answers 1 KiB, also over TLS on `tls_port` with the certificate in `keys`.
    pub async fn origin(keys: &Path, tls_port: u16) -> Self {
        let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=origin -addext subjectAltName=IP:127.0.0.1,DNS:origin \
                       -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem";
        assert!(
            Command::new("openssl")
                .args(request.split_whitespace())
                .current_dir(keys)
                .output()
                .unwrap()
                .status
                .success()
        );
        let keys = keys.display();
        let body = "x".repeat(1024);
        Self::nginx("origin", "1", |port| {
            format!(
                "server {{ listen 127.0.0.1:{port}; listen 127.0.0.1:{tls_port} ssl; ssl_certificate {keys}/cert.pem;
                 ssl_certificate_key {keys}/key.pem; location / {{ return 200 {body}; }} }}"
            )
        })
        .await
    }

    pub async fn plain_nginx(name: &str, target: &str, more: &str) -> Self {
        let (scheme, address) = target.split_once("://").unwrap();
        Self::nginx(name, "0", |port| {
            format!(
                "upstream app {{ server {address}; keepalive 128; keepalive_requests 100000000; }}
                 server {{ listen 127.0.0.1:{port}; proxy_http_version 1.1; {more}
                 location / {{ proxy_pass {scheme}://app; proxy_set_header Connection ''; }}
                 location /socket {{ proxy_pass {scheme}://app; proxy_set_header Connection upgrade; proxy_set_header Upgrade $http_upgrade; }} }}"
            )
        })
        .await
    }

    /// `None` unless it is on the `PATH`.
    pub async fn traefik(target: &str) -> Option<Self> {
        Command::new("traefik").arg("version").output().ok()?;
        let port = free_port();
        let folder = TempDir::new().unwrap();
        let routes = json!({ "http": {
            "routers": { "app": { "rule": "Host(`app0.test`)", "service": "app" } },
            "services": { "app": { "loadBalancer": { "servers": [{ "url": target }] } } },
        }});
        fs::write(folder.path().join("routes.yml"), routes.to_string()).unwrap();
        let mut traefik = pinned("0", "traefik");
        traefik.args([
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
            "--providers.file.filename=routes.yml",
        ]);
        Some(
            Self::start(
                "Traefik",
                port,
                folder,
                traefik.arg(format!("--entrypoints.web.address=127.0.0.1:{port}")),
            )
            .await,
        )
    }

    pub async fn pingora(platform: &Platform, site: &Site, gated: bool) -> Self {
        let port = free_port();
        let mut pingora = command("taskset".into(), platform.url());
        pingora
            .args(["-c", "0"])
            .arg(binary("reaper-example-pingora"))
            .envs((!gated).then_some(("UNGATED", "1")));
        pingora
            .env("LISTEN", format!("127.0.0.1:{port}"))
            .env("ROUTE", site.route(json!({ "grace_period": 3600 })).to_string());
        Self::start(
            if gated { "pingora with the gate" } else { "pingora" },
            port,
            TempDir::new().unwrap(),
            &mut pingora,
        )
        .await
    }

    pub async fn gateway(name: &str, setup: Setup) -> Self {
        let mut gateway = Gateway { process: setup.spawn_under(&["taskset", "-c", "0"]), setup };
        gateway.serving().await;
        knows_every_app(&gateway).await;
        let Gateway { process, setup } = gateway;
        Self { name: name.to_owned(), process, front: setup.front, hosts: 1, _folder: setup.folder }
    }

    /// Requests a second, and microseconds of the peer's CPU for each, under wrk.
    pub async fn load(&self, seconds: u64, accept: &str, succeeds: bool) -> (f64, f64) {
        let script = tempfile::NamedTempFile::new().unwrap();
        let lua = format!(
            "local all, turn = {{}}, 0
             function init() for n = 1, {} do all[n] = wrk.format('GET', '/catalogue?page=2', {{ Host = 'app' .. n - 1 .. '.test',
               Accept = '{accept}', ['User-Agent'] = 'Mozilla/5.0 (X11; Linux x86_64) Chrome/156.0' }}) end end
             function request() turn = turn % #all + 1 return all[turn] end",
            self.hosts
        );
        fs::write(&script, lua).unwrap();
        let mut wrk = tokio::process::Command::from(pinned("1", "wrk"));
        wrk.args(["-t1", "-c64", &format!("-d{seconds}"), "-s"])
            .arg(script.path())
            .arg(format!("http://127.0.0.1:{}", self.front.port));
        let before = cpu(&self.process);
        let report = String::from_utf8(wrk.output().await.unwrap().stdout).unwrap();
        assert!(
            report.contains("Non-2xx") != succeeds && !report.contains("Socket errors"),
            "{}: {report}",
            self.name
        );
        let line = report.lines().find(|line| line.contains("requests in")).unwrap();
        let requests: f64 = line.split_whitespace().next().unwrap().parse().unwrap();
        (requests / seconds as f64, (cpu(&self.process) - before) * 1e6 / requests)
    }
}
