//! Losses that are too rare for the dice to find in a short run.

use chrono::TimeDelta;

use crate::agents::Act;
use crate::run::Run;

const OLD: &str = "/vault/Needs_Action/old.md";
const NEW: &str = "/vault/Needs_Action/new.md";

#[test]
fn a_rename_is_followed_whichever_of_its_events_are_lost() {
    for (is_copied, heard) in itertools::iproduct!([false, true], [&[][..], &[OLD], &[NEW]]) {
        let mut run = Run::new(0, "parallel_per_workdir: 2");
        run.world().supervisors.script =
            Some(|_, _, round| if round.number == 1 { Act::Work } else { Act::Promise { is_true: true } });
        run.world().drop_note("old", "");
        run.turn();

        let mut world = run.world();
        if is_copied {
            let text = world.files.text(OLD).unwrap();
            world.tasks[0].note = world.save(NEW, &text, true);
            world.delete(OLD);
        } else {
            world.mv(OLD, NEW);
        }
        world.files.events = heard.iter().map(|&path| path.into()).collect();
        drop(world);
        run.turn();
        while run.advance(TimeDelta::seconds(10)) {}

        assert_eq!(run.world().witness.outcomes(0), ["succeeded"], "copied: {is_copied}, heard: {heard:?}");
        assert_eq!(run.world().note_in(0, "Done").as_deref(), Some("/vault/Done/new.md"));
    }
}
