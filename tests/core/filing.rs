//! Where an ended loop's note goes, and what is kept of the loop.

use chrono::TimeDelta;
use ralph::machine::facts::Whereabouts;
use ralph::machine::filing::NoteFiling;
use ralph::machine::pipeline::Verdict;
use ralph::machine::tracked::FileIdentity;
use ralph::machine::{GRACE, RECHECK};
use ralph::note::{Flaw, Key, VaultPath};

use crate::world::{World, check, identity, noon, path, text};

#[test]
fn the_note_goes_where_its_outcome_says_unless_a_person_has_placed_it() {
    let mut world = World::new("");
    world.state.shown.finished_at = Some(noon());
    let here = |identity| Whereabouts::Here { path: path(), identity, note: Err(Flaw::Empty), namesakes: Vec::new() };
    let (own, other) = (identity(&world.text), FileIdentity { inode: Some((2, 2)), digest: 0 });
    let [inbox, done, history, elsewhere] =
        [&*path(), "Done/task.md", "Ralph_History/task.md", "Later/task.md"].map(VaultPath::new);
    let (succeeded, failed, left) = (Verdict::succeeded(""), Verdict::failed(""), Verdict::failed_in_done(""));
    for (verdict, note, filing) in [
        (&succeeded, here(own), NoteFiling::ToDone(&inbox)),
        (&failed, here(own), NoteFiling::ToLoopFolder(&inbox)),
        (&succeeded, here(other), NoteFiling::Nothing),
        (&succeeded, Whereabouts::Done(done.clone()), NoteFiling::Leave(&done)),
        (&failed, Whereabouts::Done(done.clone()), NoteFiling::ToLoopFolder(&done)),
        (&left, Whereabouts::Done(done.clone()), NoteFiling::Leave(&done)),
        (&failed, Whereabouts::History(history.clone()), NoteFiling::ToLoopFolder(&history)),
        (&failed, Whereabouts::Elsewhere(elsewhere.clone()), NoteFiling::Leave(&elsewhere)),
        (&succeeded, Whereabouts::BeingWritten, NoteFiling::WaitUntil(noon() + RECHECK)),
        (&succeeded, Whereabouts::Missing, NoteFiling::WaitUntil(noon() + GRACE)),
    ] {
        assert_eq!(world.state.note_filing(verdict, &note, noon()), filing, "{verdict:?} {note:?}");
    }
    let later = noon() + TimeDelta::seconds(1);
    assert_eq!(world.state.note_filing(&succeeded, &Whereabouts::Missing, later), NoteFiling::Nothing);
}

#[test]
fn the_result_has_the_settings_in_force_and_none_that_wait_for_approval() {
    let mut world = World::begun("verify: tests");
    world.text = text("verify: rm -rf x");
    world.answer("Half done.", Some(check(false)));

    let result = world.state.result(&Verdict::aborted("enough"), &Default::default(), None);
    assert_eq!(result.settings, [(Key::Verify, "tests".into())].into());
    assert_eq!((&*result.answer, &*result.reason), ("Half done.", "enough"));
}
