//! The note reader: forms that people really type, and properties over any input.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ralph::machine::claim::{AnswerTags, Promise};
use ralph::note::{Key, Note, Settings, front_matter};
use serde_json::{Value, json};

fn settings(front: &str) -> Result<Value, String> {
    let note = Note::read(format!("---\n{front}\n---\nText.").as_bytes()).map_err(|flaw| flaw.to_string())?;
    Ok(json!(Settings::default().with(&note.keys)))
}

#[test]
fn values_are_read_as_they_were_meant() {
    let cases = [
        ("maxIterations: 3", "max_iterations", json!(3)),
        ("\"Max Iterations\" :\t3 # at most", "max_iterations", json!(3)),
        ("title: x\n max_iterations: 3", "max_iterations", json!(3)),
        ("  title: x\n  max_iterations:\u{a0}3", "max_iterations", json!(3)),
        ("meta:\n  max_iterations: 3", "max_iterations", json!(10)),
        ("body: |\n  max_iterations: 3\n  ---", "max_iterations", json!(10)),
        ("max_iterations: 3\nmax-iterations: '3'", "max_iterations", json!(3)),
        ("max_cost: $2.50", "max_cost", json!(2.5)),
        ("timeout: 1.5H", "timeout", json!(5400)),
        ("timeout: 1 hour 30 mins", "timeout", json!(5400)),
        ("done_when: fix #12 # and test", "done_when", json!("fix #12 # and test")),
        ("done_when: >\n  all tests\n  pass", "done_when", json!("all tests pass")),
        ("verify: [ -f done ]", "verify", json!("[ -f done ]")),
        ("verify: \"./my check\" --all", "verify", json!("\"./my check\" --all")),
        ("verify: |\n  make\n  make test", "verify", json!("make\nmake test")),
        ("verify: null", "verify", json!(null)),
        ("completion_promise: “ALL DONE”", "completion_promise", json!("ALL DONE")),
        ("completion_promise: <promise>OK</promise>", "completion_promise", json!("OK")),
        ("after: [[Plan, part 1]]", "after", json!(["Plan, part 1"])),
        ("after: [[a#Top]], [[b|B]]", "after", json!(["a", "b"])),
        ("after: [a, \"[[b]]\"]", "after", json!(["a", "b"])),
        ("status:\n  - Done ✅", "status", json!("done")),
        ("priority: not urgent", "priority", json!("normal")),
        ("priority: \"#p1\"", "priority", json!("high")),
        ("watch_file: .\\Needs_Action\\a.md", "watch_file", json!("Needs_Action/a.md")),
        ("not_before: 2027-03-01T08:00+02:00", "not_before", json!("2027-03-01T06:00:00Z")),
        ("not_before: 10:30 pm", "not_before", json!("22:30:00")),
    ];
    for (front, key, expected) in cases {
        assert_eq!(settings(front).map(|settings| settings[key].clone()), Ok(expected), "{front}");
    }
}

#[test]
fn what_is_ambiguous_or_unsafe_is_refused_by_name() {
    let cases = [
        "max_iterations: 0",
        "max_iterations: 1,000",
        "max_cost: 2,500",
        "max_cost: nan",
        "timeout: 0",
        "timeout: 1:30",
        "draft: maybe",
        "not_before: 01/02/2027",
        "watch_file: ../x",
        "done_folder: /tmp",
        "model: --yolo",
        "context: old",
    ];
    for front in cases {
        assert!(settings(front).is_err_and(|fault| fault.starts_with(front.split(':').next().unwrap())), "{front}");
    }
    assert!(Note::read(b"---\nrequires_approval: true\nPay it.").is_err());
}

#[test]
fn aliases_are_not_expanded() {
    let levels: String = (1..30).map(|level| format!("&a{level} [*a{0}, *a{0}, *a{0}], ", level - 1)).collect();
    assert!(settings(&format!("after: [&a0 x, {levels}]")).unwrap()["after"].as_array().unwrap().len() < 100);
}

#[test]
fn a_promise_counts_only_as_the_writers_own_sentence() {
    let cases = [
        ("Done!  __TAG__ ", true),
        ("```\ncode\n```\nTAG", true),
        ("1. All green.\n\nTAG", true),
        ("Here is what I would print: TAG", false),
        ("I could say, e.g. TAG", false),
        ("They wrote \"Done. TAG", false),
        ("Example:\n\n    TAG", false),
        ("~~~\nTAG\n", false),
        ("> The note ends with\nTAG", false),
        ("<pre>\nTAG\n</pre>", false),
        ("- Print this:\n  ```\n  TAG\n  ```", false),
    ];
    for (answer, claims) in cases {
        let signals = AnswerTags::read(&answer.replace("TAG", "<promise>OK</promise>"), "OK");
        assert_eq!(signals.promise, if claims { Promise::Given } else { Promise::NearMiss }, "{answer}");
    }
}

/// Text made of the pieces that mean something to YAML, markdown or Ralph.
fn tricky() -> impl Strategy<Value = String> {
    let pieces = [
        "---",
        "\n",
        "\n",
        " ",
        "  ",
        ": ",
        "#",
        "'",
        "\"",
        "[",
        "]",
        "|",
        ">",
        "- ",
        "`",
        "```",
        "é",
        "7",
        "*",
        "\\",
        "verify",
        "after",
        "timeout",
        "<promise>OK</promise>",
        "\t",
        "~",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..25).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn line_ends_and_encodings_change_nothing(front in tricky(), body in tricky()) {
        let text = format!("---\n{front}\n---\n{body}");
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        prop_assert_eq!(Note::read(windows.as_bytes()), Note::read(text.as_bytes()));
        prop_assert_eq!(Note::read(&wide), Note::read(text.as_bytes()));
    }

    #[test]
    fn a_foreign_key_never_hides_one_of_ralphs(junk in tricky()) {
        let front = format!("subject: {}\nmax_iterations: 3", junk.replace('\n', " "));
        prop_assert_eq!(&settings(&front).unwrap()["max_iterations"], 3);
    }

    #[test]
    fn a_command_that_is_written_is_read_back_exactly(command in tricky(), body in tricky()) {
        let command = format!("x{command}x");
        let written = front_matter::set(&format!("---\nverify: old\ndraft: no\n---\n{body}"), "verify", &command);
        let note = Note::read(written.as_bytes()).unwrap();
        prop_assert_eq!(&note.keys[&Key::Verify], &command);
        prop_assert!(note.keys.contains_key(&Key::Draft) && note.text.ends_with(&body));
    }

    #[test]
    fn nothing_gets_out_of_a_fence(text in tricky()) {
        prop_assert_ne!(AnswerTags::read(&ralph::text::markdown::fenced(&text), "OK").promise, Promise::Given);
    }
}
