//! The hold on sleep, which is taken only once work has lasted a little.

#![cfg(target_os = "linux")]

use std::os::unix::fs::PermissionsExt;

use crate::support::{Running, Test, wait_until};

#[test]
fn the_machine_is_kept_awake_for_as_long_as_there_is_work() {
    let t = Test::new("gate go; promise");
    let (inhibitor, held) = (t.outside("bin/systemd-inhibit"), t.outside("held"));
    let script = format!("#!/bin/sh\necho \"$@\" >{held:?}; cat; rm {held:?}\n");
    Running::with_input(t.command("sh").args(["-c", "cat >\"$0\""]).arg(&inhibitor), &script).finish().succeeds();
    std::fs::set_permissions(inhibitor, std::fs::Permissions::from_mode(0o755)).unwrap();
    let bus = format!("unix:path={}", t.outside("bus").display());
    let t = t.env("DBUS_SYSTEM_BUS_ADDRESS", &bus);

    let watcher = t.note("task", "").watch();
    wait_until("a hold on sleep", || std::fs::read_to_string(&held).is_ok_and(|args| args.contains("--what=sleep")));
    watcher.kill();
    wait_until("its release by a watcher's death", || !held.exists());
    let _watcher = t.watch();
    wait_until("a new hold", || held.exists());
    t.open("go").wait_status("task", "succeeded");
    wait_until("its release by the end of the work", || !held.exists());
}
