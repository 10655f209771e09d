//! The manual's vault of mails, run by real Claude Code and steered through Syncthing, only by files.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::{SYNCTHING, setting, within};
use crate::support::{RALPH, Running, Test, assert_has, put, wait_until};

const PAGE: &str = include_str!("../../docs/mail-vault.md");
const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");
const PROMISE: &str = "<promise>TASK_COMPLETE</promise>";

fn example(language: &str) -> &'static str {
    PAGE.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

fn copy(variable: &str) -> Test {
    let t = Test::without_vault("");
    fs::remove_dir(t.outside("vault")).unwrap();
    symlink(std::env::var(variable).unwrap(), t.outside("vault")).unwrap();
    t
}

/// What the model does, for each task by some words of its prompt.
fn turns(host: &Test, mails: u64) -> Vec<Value> {
    let vault = host.path("").canonicalize().unwrap();
    let write = |path: &str, text: &str| json!({"write": {"path": vault.join(path), "text": text}});
    let send = |price| {
        let input = json!({"body": format!("Dear Kim,\n\nit is {price} euros."), "to": "kim@example.test"});
        json!({"tool": "mcp__mail__send", "input": input})
    };
    let wait = json!({"run": "until [ -e Go.md ]; do sleep 1; done", "input": {"timeout": 600_000}});
    let mut scripts = vec![
        ("Rebuild the site".to_owned(), vec![wait; 4]),
        ("What does it cost".into(), vec![send(40), json!({"say": "It waits for approval."}), send(45)]),
        ("bill.pdf".into(), vec![write("Ledger.md", "Booked."), write("Needs_Action/chase.md", "Chase the refund.")]),
    ];
    let triage = |n| (format!("This is order {n}."), vec![write(&format!("Triage/{n}.md"), "Routine.")]);
    scripts.extend((0..mails).map(triage));
    let script = |(cue, turns): (String, Vec<Value>)| {
        turns.into_iter().chain([json!({"say": PROMISE})]).map(move |mut turn| {
            turn["for"] = cue.as_str().into();
            turn
        })
    };
    scripts.into_iter().flat_map(script).chain([json!({"say": format!("All is calm.\n\n{PROMISE}")})]).collect()
}

fn watch(host: &Test) -> Running {
    let script = format!(
        "claude mcp add --scope user mail -- python3 '{TESTS}/agents/mail_server.py' \"$PWD/sent\" && '{RALPH}' watch vault"
    );
    let mut rig = Command::new(format!("{TESTS}/rigs/with-agent.sh"));
    rig.args(["claude", "turns.json", "--", "sh", "-c", &script]).current_dir(host.outside(""));
    rig.env("AGENT_HOME", host.outside("home")).env("MOCK_LOG", host.outside("heard")).env("MOCK_LOG_BODIES", "1");
    let watcher = Running::start(&mut rig);
    watcher.wait_output("watching");
    watcher
}

/// `RALPH_MAILS` sets how many are triaged.
#[test]
fn a_week_in_a_vault_of_mails() {
    within(&[SYNCTHING], || {
        let (host, phone, mails) = (copy("VAULT_A"), copy("VAULT_B"), setting("RALPH_MAILS").unwrap_or(4));
        put(&host.config_path(), format!("agent: claude\ntyping_pause: 10s\n{}", example("yaml")).as_bytes());
        host.ralph(&["init"]).succeeds();
        host.write("Company_Handbook.md", "Be polite.").write("Invoices.md", "Book it.").write("Site/index.md", "");
        put(&host.outside("turns.json"), json!(turns(&host, mails)).to_string().as_bytes());
        let watcher = watch(&host);
        let heard = || fs::read_to_string(host.outside("heard")).unwrap();
        let tick = |text: String| text.replace("approved: false", "approved: true");

        // A sentence is typed with a pause.
        phone.write("Needs_Action/site.md", "---\nworkdir: Site\n---\nRebuild the site");
        wait_until("half a note", || host.exists("Needs_Action/site.md"));
        phone.edit("Needs_Action/site.md", |text| text + ", but keep the shop.");
        phone.wait_status("site", "running");

        let mail = |subject: &str, text: &str| format!("---\nfrom: kim@example.test\nsubject: {subject}\n---\n{text}");
        phone.write("Needs_Action/EMAIL_price.md", mail("Re: price", "What does it cost?"));
        for n in 0..mails {
            phone.write(
                &format!("Needs_Action/EMAIL_{n}.md"),
                mail(&format!("Order {n}"), &format!("This is order {n}.")),
            );
        }
        phone.write("Needs_Action/bill.pdf", b"%PDF-1.4\n\xff\xfe");
        for count in 1..=mails as usize {
            wait_until("another mail", || phone.list("Triage").len() >= count);
        }
        assert_eq!(phone.status("site")["status"], "running");
        phone.write("Site/Go.md", "");

        // The price is corrected, the request ticked, and only then a condition typed.
        let request = phone.request("email-price", 1);
        assert_has(phone.read(&request), "Dear Kim,\n\nit is 40 euros.");
        assert!(!host.outside("sent").exists());
        phone.edit(&request, |text| tick(text.replace("40 euros", "45 euros")));
        // Syncthing takes the old file away before it puts the new one there.
        wait_until("the tick", || {
            fs::read_to_string(host.path(&request)).is_ok_and(|it| it.contains("approved: true"))
        });
        phone.edit(&request, |text| text + "Only until Friday.");
        phone.wait_status("email-price", "succeeded");
        assert_eq!(fs::read_to_string(host.outside("sent")).unwrap(), "kim@example.test\n");
        assert_has(heard(), "Only until Friday.");

        phone.wait_status("bill-pdf", "succeeded");
        wait_until("the booking", || phone.exists("Ledger.md") && phone.exists("Done/bill.pdf"));
        phone.wait_status("chase", "needs_approval");
        phone.edit(&phone.request("chase", 1), tick);
        phone.write("Needs_Action/Briefing.md", example("markdown").replace("weekday 08:00", "10s"));
        phone.wait_status("chase", "succeeded");
        wait_until("two briefings", || {
            phone.loops("briefing").iter().filter(|it| it["status"] == "succeeded").count() > 1
        });
        assert_has(heard(), "Last time, it ended with");

        assert_eq!(phone.wait_status("site", "succeeded")["iteration"], 1);
        assert!(!heard().contains("Rebuild the site\\n"), "an agent got half a sentence");
        let names = (0..mails).map(|n| format!("email-{n}")).chain(["site".into(), "email-price".into()]);
        for name in names {
            assert_eq!(
                Vec::from_iter(host.loops(&name).iter().map(|it| it["status"].clone())),
                ["succeeded"],
                "{name}"
            );
        }
        host.ralph(&["shutdown"]).succeeds();
        watcher.finish();
        println!("{mails} mails were triaged");
    });
}
