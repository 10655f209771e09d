//! A sandbox's only way out: an HTTP proxy that connects to the allowed hosts.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::thread;

use crate::log::OrLog;

const HEAD_BYTES: u64 = 64 * 1024;
/// In a loop's scratch folder, with a line for each connection that was refused.
const REFUSED: &str = "refused-hosts";
/// How much of that one command is told.
const REFUSED_BYTES: u64 = 4096;

pub struct Proxy {
    hosts: Vec<String>,
    refused: PathBuf,
}

/// The hosts that are refused from now on.
pub struct RefusedHosts(std::fs::File);

impl RefusedHosts {
    pub fn watch(scratch: &Path) -> io::Result<Self> {
        let mut file = fs_err::OpenOptions::new().read(true).append(true).create(true).open(scratch.join(REFUSED))?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self(file.into()))
    }

    pub fn list(self) -> io::Result<BTreeSet<String>> {
        BufReader::new(self.0.take(REFUSED_BYTES)).lines().collect()
    }
}

/// Whether a list of hosts has this one, given without the port if that is the usual one.
pub fn allows(hosts: &[String], host: &str) -> bool {
    let plain = |host: &str| match host.strip_prefix("127.0.0.1:") {
        Some(port) => format!("localhost:{port}"),
        None => host.to_lowercase(),
    };
    let host = plain(host);
    hosts.iter().map(|allowed| plain(allowed)).any(|allowed| match allowed.strip_prefix('*') {
        Some(domain) => host.ends_with(domain),
        None => allowed == host,
    })
}

impl Proxy {
    pub fn new(hosts: &[String], scratch: &Path) -> Arc<Self> {
        Arc::new(Self { hosts: hosts.to_vec(), refused: scratch.join(REFUSED) })
    }

    /// Points a command at the proxy on this port.
    pub fn announce(port: u16, command: &mut Command) {
        let (url, own) = (format!("http://127.0.0.1:{port}"), "localhost,127.0.0.1,::1");
        for (name, value) in [("http_proxy", &*url), ("https_proxy", &url), ("no_proxy", own)] {
            command.env(name, value).env(name.to_uppercase(), value);
        }
        // Yarn 2 and later, and Java, read none of those.
        command.env("YARN_HTTP_PROXY", &url).env("YARN_HTTPS_PROXY", &url);
        let java = ["http", "https"].map(|it| format!("-D{it}.proxyHost=127.0.0.1 -D{it}.proxyPort={port}")).join(" ");
        for name in ["MAVEN_OPTS", "GRADLE_OPTS"] {
            let users = std::env::var(name).unwrap_or_default();
            command.env(name, format!("{users} {java} -Daether.connector.http.useSystemProperties=true"));
        }
    }

    /// The allowed ports of the host's own loopback.
    pub fn local_ports(&self) -> Vec<u16> {
        let local = self.hosts.iter().filter_map(|host| host.split_once(':'));
        let local = local.filter(|(host, _)| ["localhost", "127.0.0.1"].contains(host));
        local.flat_map(|(_, port)| port.parse()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Passes a listener's connections on to the same port of the host's loopback.
    #[cfg(not(target_os = "macos"))]
    pub fn forward(listener: TcpListener, port: u16) {
        accept(listener, move |client| splice(BufReader::new(client), &TcpStream::connect(("localhost", port))?));
    }

    pub fn serve(self: &Arc<Self>, listener: TcpListener) {
        let proxy = Arc::clone(self);
        accept(listener, move |client| proxy.answer(BufReader::new(client)));
    }

    fn answer(&self, mut client: BufReader<TcpStream>) -> io::Result<()> {
        let mut head = client.by_ref().take(HEAD_BYTES).lines();
        let request = head.next().transpose()?.unwrap_or_default();
        let [method, target, version] = request.split(' ').collect::<Vec<_>>()[..] else {
            return Ok(());
        };
        if let Some(url) = target.strip_prefix("http://") {
            let (host, path) = url.split_once('/').unwrap_or((url, ""));
            // A refusal hangs up: many clients take any reply, even a 403, for success.
            let Some(address) = self.admit(host, 80) else { return Ok(()) };
            let mut server = TcpStream::connect(address)?;
            write!(server, "{method} /{path} {version}\r\n")?;
            return splice(client, &server);
        }
        head.map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
        let Some(address) = self.admit(target, 443) else {
            return client.get_mut().write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n");
        };
        let Some(mut server) =
            TcpStream::connect(upstream().as_ref().unwrap_or(&address)).or_log(&format!("reach {address}"))
        else {
            return client.get_mut().write_all(b"HTTP/1.1 502 Bad Gateway\r\n\r\n");
        };
        match upstream() {
            Some(_) => write!(server, "CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n")?,
            None => client.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
        }
        splice(client, &server)
    }

    /// The address to connect to, if it is allowed.
    fn admit(&self, target: &str, usual_port: u16) -> Option<String> {
        let address = match target.to_lowercase() {
            address if address.contains(':') => address,
            host => format!("{host}:{usual_port}"),
        };
        let is_plain = address.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
        let host = address.strip_suffix(&format!(":{usual_port}")).unwrap_or(&address);
        if is_plain && (allows(&self.hosts, host) || allows(&self.hosts, &address)) {
            return Some(address);
        }
        let line = crate::text::one_line(host, 100) + "\n";
        let recorded = crate::log::append_to(&self.refused).and_then(|mut file| file.write_all(line.as_bytes()));
        recorded.or_log("record a refused host");
        None
    }
}

/// The proxy that this host itself must use.
fn upstream() -> Option<String> {
    let url = ["https_proxy", "HTTPS_PROXY"].iter().find_map(|name| std::env::var(name).ok())?;
    Some(url.trim_start_matches("http://").trim_end_matches('/').to_owned()).filter(|a| !a.is_empty())
}

fn accept<F>(listener: TcpListener, answer: F)
where
    F: Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static,
{
    let span = tracing::Span::current();
    thread::spawn(move || {
        while let Some((client, _)) = span.in_scope(|| listener.accept().or_log("accept a sandbox's connection")) {
            let (answer, span) = (answer.clone(), span.clone());
            thread::spawn(move || span.in_scope(|| answer(client).or_log("pass a sandbox's connection on")));
        }
    });
}

/// Copies both ways until each side has finished.
fn splice(mut client: BufReader<TcpStream>, server: &TcpStream) -> io::Result<()> {
    fn pour(from: &mut impl Read, mut to: &TcpStream) -> io::Result<()> {
        let copied = io::copy(from, &mut to).map(drop);
        match copied.and(to.shutdown(Shutdown::Write)) {
            // Either side may hang up when it likes.
            Err(it)
                if matches!(
                    it.kind(),
                    ErrorKind::NotConnected | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
                ) =>
            {
                Ok(())
            }
            result => result,
        }
    }
    let back = client.get_ref().try_clone()?;
    thread::scope(|scope| {
        scope.spawn(|| pour(&mut &*server, &back).or_log("pass a server's answer on"));
        pour(&mut client, server)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_hosts_are_admitted() {
        let scratch = tempfile::tempdir().unwrap();
        let refused = RefusedHosts::watch(scratch.path()).unwrap();
        let proxy = Proxy::new(&["a.test", "*.B.test", "c.test:8443"].map(String::from), scratch.path());
        for target in ["a.test:443", "A.test", "x.b.test:443", "c.test:8443"] {
            assert!(proxy.admit(target, 443).is_some(), "{target}");
        }
        for target in ["a.test:22", "xa.test", "a.test.x.test", "xb.test", "c.test", "x/.b.test"] {
            assert_eq!(proxy.admit(target, 443), None, "{target}");
        }
        assert!(refused.list().unwrap().contains("xa.test"));
    }
}
