//! The sandbox on macOS.

use std::convert::Infallible;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::{Plan, Proxy};

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";
pub const ADVICE: &str = "Run Ralph outside any other sandbox";
/// What programs say when they meet a rule, in lower case.
pub const COMPLAINTS: [&str; 1] = ["operation not permitted"];

/// The last rule that matches wins.
const TIGHT: &str = r#"
    (deny file-write*)
    (allow file-write* (subpath "/dev"))
    (deny network-outbound)
    (allow network-outbound (remote ip "localhost:*"))
    (deny appleevent-send)
    (deny lsopen)
    (deny job-creation)
    (deny mach-lookup (global-name "com.apple.SecurityServer"))
    (deny signal)
    (allow signal (target same-sandbox))
"#;

impl Plan {
    /// The script in the sandbox, without a proxy.
    pub fn command(&self, shell: &str, script: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        let mut profile = String::from("(version 1) (allow default)");
        let mut temporary = Vec::new();
        if self.is_tight {
            profile += TIGHT;
            temporary.push(self.temporary());
            command.env("TMPDIR", self.temporary());
        }
        let rules: [(&str, &str, &[PathBuf]); 6] = [
            ("allow file-write*", "subpath", &self.writable),
            ("deny file-write-unlink", "literal", &self.writable),
            ("deny file-write*", "subpath", &self.read_only),
            ("deny file-write*", "subpath", &self.absent),
            ("deny file-read-data file-write*", "subpath", &self.hidden),
            ("allow file-write*", "subpath", &temporary),
        ];
        let rules = rules.iter().flat_map(|(rule, by, paths)| paths.iter().map(move |p| (rule, by, p)));
        // As parameters, paths need no quoting.
        for (number, (rule, by, path)) in rules.enumerate() {
            profile += &format!("({rule} ({by} (param \"P{number}\")))\n");
            command.arg("-D").arg(format!("P{number}={}", path.display()));
        }
        command.args(["-p", &profile, shell, "-c", script]);
        command
    }
}

/// Starts the script behind the proxy.
pub fn spawn(
    plan: &Plan,
    shell: &str,
    script: &str,
    proxy: &Arc<Proxy>,
    prepare: impl FnOnce(&mut Command),
) -> Result<Child> {
    let listener = TcpListener::bind(("127.0.0.1", 0))?;
    let mut command = plan.command(shell, &format!("exec 1>&2\n{script}"));
    Proxy::announce(listener.local_addr()?.port(), &mut command);
    proxy.serve(listener);
    prepare(&mut command);
    command.spawn().context("cannot run sandbox-exec")
}

pub fn inside(_args: &[&str]) -> Result<Infallible> {
    bail!("`ralph gate inside` is a step of the sandbox on Linux")
}
