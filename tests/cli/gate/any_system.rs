//! The walls that bubblewrap and Seatbelt must both give, whatever words each has for them.

use std::net::TcpListener;

use super::{guarded, output, sandboxed};
use crate::support::{Test, assert_has, put};

fn confined(script: &str) -> Option<Test> {
    if cfg!(target_os = "macos") { Some(guarded(script).tools("bash mkfifo")) } else { sandboxed(script) }
}

#[test]
fn commands_work_in_the_workdir_and_see_no_secret() {
    let script = "cat .env ~/notes.txt >&2
        run 'grep -r KEY= . ~ $RALPH_VAULT/../home; env; touch made $RALPH_VAULT/../escaped'; promise";
    let Some(test) = confined(script) else { return };
    let test = test.env("API_TOKEN", "hunter2");
    put(&test.outside("home/notes.txt"), b"KEY=hunter2");
    test.write(".env", "KEY=hunter2").write("settings", "KEY=public").note("task", "").until_idle().succeeds();
    let seen = output(&test, "task");
    assert_has(&seen, "KEY=public");
    assert!(!seen.contains("hunter2"), "{seen}");
    assert!(test.exists("made") && !test.outside("escaped").exists());
}

#[test]
fn both_temporary_folders_can_be_written() {
    let script =
        "run 'for file in /tmp/$RALPH_LOOP_ID $TMPDIR/a $(mktemp); do echo x >$file && rm $file && printf +; done'
        promise";
    let Some(test) = confined(script) else { return };
    let test = test.tools("mktemp");
    test.note("task", "").until_idle().succeeds();
    assert_has(output(&test, "task"), "+++");
}

#[test]
fn a_server_of_the_host_is_reached_only_if_it_is_allowed() {
    let servers = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [allowed, other] = servers.each_ref().map(|server| server.local_addr().unwrap().port());
    let script = format!(
        r#"run 'for port in {allowed} {other}; do bash -c ": </dev/tcp/127.0.0.1/$port" && echo reached $port; done'
        promise"#
    );
    let Some(test) = confined(&script) else { return };
    let test = test.config(&format!("protect: {{except_hosts: ['localhost:{allowed}']}}"));
    test.note("task", "").until_idle().succeeds();
    let seen = output(&test, "task");
    assert_has(&seen, &format!("reached {allowed}"));
    assert!(!seen.contains(&format!("reached {other}")), "{seen}");
}

#[test]
fn a_process_in_the_background_ends_with_its_iteration() {
    let script = "run 'bash -c \"exec 3>pipe; set -m; sleep 600 & echo left >&3\"'; promise";
    let Some(test) = confined(script) else { return };
    assert!(test.command("mkfifo").arg(test.path("pipe")).status().unwrap().success());
    let flags = rustix::fs::OFlags::RDONLY | rustix::fs::OFlags::NONBLOCK;
    let pipe = rustix::fs::open(test.path("pipe"), flags, rustix::fs::Mode::empty()).unwrap();
    test.note("task", "").until_idle().succeeds();
    assert_eq!(rustix::io::read(&pipe, &mut [0; 16]), Ok("left\n".len()));
    // A pipe that nobody holds open for writing reads as ended.
    assert_eq!(rustix::io::read(&pipe, &mut [0]), Ok(0));
}
