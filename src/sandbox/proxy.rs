//! A sandbox's only way out: an HTTP proxy that connects to the allowed hosts.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

const HEAD_BYTES: u64 = 64 * 1024;
const REFUSALS_KEPT: usize = 8;

pub struct Proxy {
    hosts: Vec<String>,
    refused: Mutex<BTreeSet<String>>,
}

impl Proxy {
    pub fn new(hosts: &[String]) -> Arc<Self> {
        let hosts = hosts.iter().map(|host| host.to_lowercase()).collect();
        Arc::new(Self { hosts, refused: Mutex::default() })
    }

    /// Points a command at the proxy on this port.
    pub fn announce(port: u16, command: &mut Command) {
        let (url, own) = (format!("http://127.0.0.1:{port}"), "localhost,127.0.0.1,::1");
        for (name, value) in [("http_proxy", &*url), ("https_proxy", &url), ("no_proxy", own)] {
            command.env(name, value).env(name.to_uppercase(), value);
        }
        command.env_remove("all_proxy").env_remove("ALL_PROXY");
    }

    /// The allowed ports of the host's own loopback.
    #[cfg(not(target_os = "macos"))]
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

    pub fn refused(&self) -> BTreeSet<String> {
        self.refused.lock().map(|refused| refused.clone()).unwrap_or_default()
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
        let mut server = TcpStream::connect(upstream().as_ref().unwrap_or(&address))?;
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
        let allows = |allowed: &String| match allowed.strip_prefix('*') {
            Some(domain) => host.ends_with(domain),
            None => allowed == host || *allowed == address,
        };
        if is_plain && self.hosts.iter().any(allows) {
            return Some(address);
        }
        let mut refused = self.refused.lock().ok()?;
        if refused.len() < REFUSALS_KEPT {
            refused.insert(crate::text::one_line(host, 100));
        }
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
    thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let answer = answer.clone();
            thread::spawn(move || answer(client));
        }
    });
}

/// Copies both ways until each side has finished.
fn splice(mut client: BufReader<TcpStream>, server: &TcpStream) -> io::Result<()> {
    fn pour(from: &mut impl Read, mut to: &TcpStream) {
        let _either_way_it_is_over = io::copy(from, &mut to);
        let _closed_already = to.shutdown(Shutdown::Write);
    }
    let back = client.get_ref().try_clone()?;
    thread::scope(|scope| {
        scope.spawn(|| pour(&mut &*server, &back));
        pour(&mut client, server);
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_hosts_are_admitted() {
        let proxy = Proxy::new(&["a.test", "*.B.test", "c.test:8443"].map(String::from));
        for target in ["a.test:443", "A.test", "x.b.test:443", "c.test:8443"] {
            assert!(proxy.admit(target, 443).is_some(), "{target}");
        }
        for target in ["a.test:22", "xa.test", "a.test.x.test", "xb.test", "c.test", "x/.b.test"] {
            assert_eq!(proxy.admit(target, 443), None, "{target}");
        }
        assert!(proxy.refused().contains("xa.test"));
    }
}
