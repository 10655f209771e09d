//! What a release has stored opens in every later one; what a later one has stored is left alone.
//!
//! `tests/data/format-N.json` holds a vault and its host's state, file by file, with a loop in every
//! status. Once released it never changes. A new format gets a new one from `write_the_fixture`.

use std::collections::BTreeMap;
use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::support::{Test, assert_has, put, wait_until};

const FIXTURES: [&str; 2] = [include_str!("../data/format-1.json"), include_str!("../data/format-2.json")];
/// Stands for the test's folder.
const ROOT: &str = "@ROOT@";
/// Ends the name of a file that is percent-encoded.
const BINARY: &str = "%";
const AGENT: &str = "echo \"$NAME was here.\"; case $NAME in succeeded) echo new >work.txt; promise;; running|stopping) gate never;; waiting) exit 1;; esac";

fn files(folder: &Path, prefix: &str, into: &mut BTreeMap<String, String>) {
    for entry in std::fs::read_dir(folder).unwrap().flatten() {
        let name = format!("{prefix}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            files(&entry.path(), &name, into);
        } else {
            let bytes = std::fs::read(entry.path()).unwrap();
            match String::from_utf8(bytes.clone()).ok().filter(|text| !text.contains('\0')) {
                Some(text) => into.insert(name, text),
                None => into.insert(name + BINARY, percent_encode(&bytes, NON_ALPHANUMERIC).to_string()),
            };
        }
    }
}

fn stored(t: &Test) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    files(&t.path(""), "vault", &mut all);
    files(&t.host_state(), "host", &mut all);
    all.retain(|name, _| !name.starts_with("host/watcher.") && name != "host/reports-swept");
    all
}

fn restore(fixture: &str, with_host: bool) -> Test {
    let t = Test::without_vault("promise").config("parallel_per_workdir: 9");
    t.write("Needs_Action/.keep", "").until_idle().succeeds();
    let (host, owner) = (t.host_state(), t.read("Ralph_State/owner.json"));
    std::fs::remove_file(host.join("journal")).unwrap();
    for (name, text) in serde_json::from_str::<BTreeMap<String, String>>(fixture).unwrap() {
        let text = text.replace(ROOT, t.outside("").to_str().unwrap());
        let (name, bytes) = match name.strip_suffix(BINARY) {
            Some(name) => (name, percent_decode_str(&text).collect()),
            None => (name.as_str(), text.into_bytes()),
        };
        match name.strip_prefix("host/") {
            Some(name) if with_host => put(&host.join(name), &bytes),
            Some(_) => {}
            None => put(&t.outside(name), &bytes),
        }
    }
    // This machine has owned it for long.
    t.write("Ralph_State/owner.json", owner);
    std::fs::File::open(t.path("Ralph_State/owner.json")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    t
}

#[test]
fn every_released_format_opens_and_its_loops_go_on() {
    for (fixture, with_host) in itertools::iproduct!(FIXTURES, [true, false]) {
        let t = restore(fixture, with_host);
        // Whether its schedule is due depends on today's date.
        t.write("Needs_Action/recurring.md", "---\ndraft: true\n---\nNot now.\n");
        let loops = t.ralph(&["status", "--all", "--json"]).succeeds().json()["loops"].as_array().unwrap().clone();
        assert_eq!(loops.len(), 9);
        assert!(
            loops.iter().all(|one| one["title"] == one["status"].as_str().unwrap().replace('_', "-")),
            "{loops:#?}"
        );

        for args in [&["resume"][..], &["approve", "needs-approval"], &["approve", "needs-review"]] {
            t.ralph(args).succeeds();
        }
        t.until_idle().succeeds();
        let mut runs = t.runs();
        runs.sort();
        assert_eq!(runs, ["needs-approval 1", "needs-review 2", "running 2", "stopped 2", "stopping 2", "waiting 2"]);
        assert_has(t.prompt("stopped", 2), "Stored guidance.");
        assert_has(t.prompt("needs-review", 2), "needs-review was here.");
    }
}

#[test]
fn format_2_keeps_its_checkpoints_and_schedules() {
    let t = restore(FIXTURES[1], true);
    assert_has(t.ralph(&["diff", "succeeded"]).succeeds().stdout, "-old\n+new\n");
    t.ralph(&["undo", "succeeded"]).succeeds();
    assert_eq!(t.read("work.txt"), "old\n");

    // The interval counts from when the note was first seen.
    let time = |json: &serde_json::Value| json.as_str().unwrap().parse::<ralph::machine::Time>().unwrap();
    let stored: serde_json::Value = serde_json::from_str(&t.read("Ralph_State/schedules.json")).unwrap();
    let since = time(&stored["notes"]["Needs_Action/recurring.md"]["progress"]["since"]);
    let next = time(&t.ralph(&["inspect", "--json", "recurring.md"]).succeeds().json()["next"]);
    let due = since + chrono::TimeDelta::days(300);
    assert!(next == due || (due..chrono::Utc::now()).contains(&next), "{next}");
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    for file in ["vault.json", "owner.json", "status.json", "state.json", "journal"] {
        let t = Test::new("true");
        t.note("task", "max_iterations: 1").until_idle();
        let path = match file {
            "journal" => t.host_state().join(file),
            "vault.json" | "owner.json" => t.path("Ralph_State").join(file),
            _ => t.path(&t.live("task", file)),
        };
        let text = std::fs::read_to_string(&path).unwrap();
        put(
            &path,
            text.replacen("\"format\": 2", "\"format\": 99", 1).replacen("\"format\":2", "\"format\":99", 1).as_bytes(),
        );
        let before = stored(t.note("other", ""));

        assert_has(t.until_idle().exits(1).stderr, &format!("{file} has format 99"));
        assert_eq!(stored(&t), before);
    }
}

#[test]
fn state_that_cannot_be_read_is_refused_and_never_taken_for_absent() {
    let unknown: fn(String) -> String = |text| text.replace("\"revision\"", "\"from_a_later_build\": 1, \"revision\"");
    let of_another_type: fn(String) -> String = |text| text.replace("\"revision\":", "\"revision\": \"x\", \"id\":");
    let garbled: fn(String) -> String = |text| text.replacen("\"revision\"", "revision", 1);
    for (file, has_journal, damage, complaint) in [
        ("journal", true, unknown, "has the key `state.from_a_later_build`"),
        ("journal", true, of_another_type, "cannot be read"),
        ("journal", true, garbled, "is damaged"),
        ("state.json", true, unknown, "has the key `from_a_later_build`"),
        ("state.json", false, garbled, "is damaged"),
    ] {
        let t = Test::new("true");
        t.note("task", "max_iterations: 1").until_idle();
        let path = if file == "journal" { t.host_state().join(file) } else { t.path(&t.live("task", file)) };
        put(&path, damage(std::fs::read_to_string(&path).unwrap()).as_bytes());
        if !has_journal {
            std::fs::remove_file(t.host_state().join("journal")).unwrap();
        }
        let before = stored(&t);

        assert_has(t.until_idle().exits(1).stderr, &format!("{file} {complaint}"));
        assert_eq!((stored(&t), t.runs().len()), (before, 1));
    }
}

#[test]
fn of_the_journal_and_the_vaults_state_one_may_be_destroyed_but_not_both() {
    for (has_journal, has_vault) in [(false, true), (true, false), (false, false)] {
        let t = Test::new("true");
        t.note("task", "max_iterations: 1").until_idle();
        let state = t.path(&t.live("task", "state.json"));
        if !has_journal {
            put(&t.host_state().join("journal"), &[0; 100]);
        }
        for file in [state, t.path("Ralph_State/vault.json"), t.path("Ralph_State/owner.json")] {
            if !has_vault {
                put(&file, b"{\"form");
            }
        }

        t.until_idle().exits(if has_journal || has_vault { 3 } else { 1 });
        assert_eq!((t.runs().len(), t.loops("task").len()), (1, 1));
    }
}

#[test]
#[ignore = "run it once for each new format"]
fn write_the_fixture() {
    let t =
        Test::new(AGENT).config("parallel: 9\nparallel_per_workdir: 9\nretry_delay: 5m\ndefaults: {max_iterations: 1}");
    let watcher = t.watch();
    t.write("work.txt", "old\n").note("succeeded", "").wait_status("succeeded", "succeeded");
    t.note("recurring", "every: 300d");
    for name in ["failed", "aborted", "stopped", "needs-review"] {
        t.note(name, "").wait_run(&format!("{name} 1"));
    }
    for name in ["running", "stopping", "waiting"] {
        t.note(name, "max_iterations: 5").wait_run(&format!("{name} 1"));
    }
    t.note("needs-approval", "requires_approval: true").answer(&t.request("failed", 1), "Rejected");
    t.control("aborted", "status", "aborted")
        .control("stopping", "status", "stopped")
        .control("stopped", "status", "stopped");
    t.control("stopped", "max_iterations", "2").ralph(&["tell", "stopped", "Stored guidance."]).succeeds();
    for name in [
        "succeeded",
        "failed",
        "aborted",
        "stopped",
        "stopping",
        "running",
        "waiting",
        "needs-review",
        "needs-approval",
    ] {
        let status = name.replace('-', "_");
        if t.wait_status(name, &status)["finished_at"].is_null() {
            let is_copied = || t.read(&t.live(name, "state.json")).contains(&format!("\"status\": \"{status}\""));
            wait_until("the vault's copy", is_copied);
        }
    }
    wait_until("the schedule", || t.exists("Ralph_State/schedules.json"));
    wait_until("the guidance to be taken", || t.read(&t.live("stopped", "state.json")).contains("Stored"));
    watcher.kill();

    let mut all = stored(&t);
    let is_this_machines =
        |name: &str| name.ends_with("/lock") || name.ends_with("owner.json") || name.ends_with("location.json");
    all.retain(|name, _| {
        !is_this_machines(name)
            && ["host/", "vault/Needs_Action", "vault/Done", "vault/Ralph_", "vault/work.txt"]
                .iter()
                .any(|start| name.starts_with(start))
    });
    for text in all.values_mut() {
        *text = text.replace(t.outside("").to_str().unwrap(), ROOT);
    }
    // Without its padding, and without the line that names this machine as the owner.
    all.entry("host/journal".into()).and_modify(|journal| {
        *journal = journal.trim_end().split_inclusive('\n').filter(|line| !line.starts_with("{\"record\"")).collect();
    });
    let path = format!("{}/tests/data/format-{}.json", env!("CARGO_MANIFEST_DIR"), ralph::format::FORMAT);
    std::fs::write(path, ralph::format::to_json(&all)).unwrap();
}
