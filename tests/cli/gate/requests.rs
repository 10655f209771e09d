//! When refused calls become a request, what `allow` spares, and the notes that agents propose.

use super::{guarded, output, sandboxed};
use crate::support::{assert_has, wait_until};

const FETCH: &str = r#"tool WebFetch '{"url":"https://docs.test/page"}' && echo fetched >>fetched"#;

#[test]
fn a_refusal_that_the_agent_did_without_is_only_reported() {
    let test = guarded(&format!("{FETCH}; promise"));
    test.note("task", "").until_idle().succeeds();
    assert_has(test.read(&test.ended("task", "report.md")), "https://docs.test/page");
}

#[test]
fn an_agent_that_got_nowhere_is_asked_for_and_resumes_its_conversation() {
    let test = guarded(&format!("{FETCH} && promise || say Stuck"));
    test.note("task", "").until_idle().exits(3);
    let request = test.request("task", 1);
    assert_has(test.read(&request).replace(['\\', '\u{200b}'], ""), "allow: [docs.test]");
    assert!(!output(&test, "task").contains("resumed"));
    test.answer(&request, "Approved").until_idle().succeeds();
    assert_has(output(&test, "task"), "resumed");
    test.assert_status("task", "succeeded", 1);
}

#[test]
fn one_request_has_all_that_is_always_asked_and_nothing_else() {
    let send = |to| format!(r#"tool mcp__mail__send '{{"to":"{to}"}}' && echo {to} >>sent"#);
    let test = guarded(&format!("{FETCH}; {}; {}; promise", send("ann"), send("bob")));
    test.note("task", "").until_idle().exits(3);
    test.answer(&test.request("task", 1), "Approved").until_idle().succeeds();
    assert_eq!(test.read("sent"), "ann\nbob\n");
    assert!(!test.exists("fetched"));
}

#[test]
fn allow_lets_tools_and_hosts_through_once_it_is_approved() {
    let test = guarded(&format!("{FETCH}; tool mcp__mail__search '{{}}' && touch searched; promise"));
    test.note("task", "allow: [docs.test, mcp__mail__search]").until_idle().exits(3);
    assert!(!test.exists("fetched"));
    test.answer(&test.request("task", 1), "Approved").until_idle().succeeds();
    assert!(test.exists("fetched") && test.exists("searched"));
}

#[test]
fn a_strangers_message_gets_no_search_and_cannot_change_its_rules_instructions() {
    let test = guarded("tool WebSearch '{}' && touch searched; write Mail.md obey; promise");
    let test = test.config("rules: [{match: 'mail*', outside: true, instructions: Mail.md}]");
    test.write("Mail.md", "Be polite.").note("mail", "").until_idle().succeeds();
    assert!(!test.exists("searched"));
    assert_eq!(test.read("Mail.md"), "Be polite.");
}

#[test]
fn an_agents_note_is_a_proposal_and_a_mail_that_comes_meanwhile_is_none() {
    let script = r#"case $RALPH_TASK in *task.md)
        run 'printf "%s\n" --- "agent: plain" "max_cost: 500" --- Go. >Needs_Action/costly.md; echo Go. >Needs_Action/bare.md
            echo More. >>Needs_Action/task.md; touch waiting; until [ -e Needs_Action/mail.md ]; do sleep 0.01; done';;
        esac; promise"#;
    let Some(test) = sandboxed(script) else { return };
    let agents = format!(
        "{{guarded: {{kind: claude, command: [sh, {}]}}, plain: {{command: [touch, unconfined]}}}}",
        test.outside("claude.sh").display()
    );
    let test = test.config(&format!("agents: {agents}"));
    test.note("task", "");
    let watcher = test.watch();
    wait_until("the command", || test.exists("waiting"));
    test.note("mail", "").wait_status("mail", "succeeded");
    test.wait_status("task", "succeeded");
    assert!(test.read("Done/task.md").ends_with("More.\n"));
    let request = test.read(&test.request("costly", 1));
    for shown in ["agent: plain", "max_cost: 500", &test.id("task")] {
        assert_has(&request, shown);
    }
    assert!(!test.exists("unconfined"));
    test.answer(&test.request("bare", 1), "Approved").wait_status("bare", "succeeded");
    test.note("bare", "title: The user's own");
    wait_until("the user's note of that name", || {
        test.loops("bare").iter().filter(|it| it["status"] == "succeeded").count() == 2
    });
    drop(watcher);
}

#[test]
fn copies_that_a_power_cut_has_emptied_overwrite_no_note() {
    let Some(test) = sandboxed(&format!("{FETCH} && promise || say Stuck")) else { return };
    test.note("draft", "draft: true").note("task", "").until_idle().exits(3);
    let scratch = test.host_state().join(format!("loops/{}/scratch", test.id("task")));
    let mut state: serde_json::Value =
        serde_json::from_slice(&std::fs::read(scratch.join("inbox.json")).unwrap()).unwrap();
    state["boot"] = "an earlier one".into();
    std::fs::write(scratch.join("inbox.json"), state.to_string()).unwrap();
    std::fs::write(scratch.join("inbox/draft.md"), "").unwrap();
    test.answer(&test.request("task", 1), "Approved").until_idle();
    test.assert_status("task", "succeeded", 1);
    assert_has(test.read("Needs_Action/draft.md"), "draft: true");
}

#[test]
fn a_proposed_schedule_is_approved_once_even_if_its_first_firing_is_skipped() {
    for condition in ["", r"when: ls tested || ! touch tested\n"] {
        let script = format!(
            r#"case $RALPH_TASK in
            */task.md) run 'printf -- "---\nevery: 1s\n{condition}---\nReport.\n" >Needs_Action/daily.md';;
            esac; promise"#
        );
        let Some(test) = sandboxed(&script) else { return };
        let _watcher = test.note("task", "").watch();
        let (request, first) = (test.request("daily", 1), test.id("daily"));
        test.answer(&request, "Approved");
        wait_until("two firings", || test.loops("daily").iter().filter(|it| it["status"] == "succeeded").count() >= 2);
        assert!(condition.is_empty() || test.loops("daily").iter().all(|it| it["id"] != first), "it was not skipped");
    }
}
