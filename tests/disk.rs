//! The real disk.

use std::fs;
use std::rc::Rc;

use ralph::disk::{Folder, RealDisk};

/// If it were, a power cut could leave a mix of the two that still parses.
#[test]
fn a_draft_that_a_crash_left_is_not_written_over() {
    let temp = tempfile::tempdir().unwrap();
    let read = |file: &str| fs::read_to_string(temp.path().join(file)).unwrap();
    let draft = temp.path().join(format!(".ralph-{}.tmp", std::process::id()));
    fs::write(&draft, "old").unwrap();
    fs::hard_link(&draft, temp.path().join("the same file")).unwrap();

    Folder::new(Rc::new(RealDisk::default()), temp.path().into()).replace("state.json", "new").unwrap();

    assert_eq!([read("state.json"), read("the same file")], ["new", "old"]);
    assert!(!draft.exists());
}
