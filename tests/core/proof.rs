//! The reviewer's runs, and who wrote in the note.

use ralph::machine::outcome::{Audit, Exit, JobResult, Review, Trouble};
use ralph::machine::proof::Proof;
use ralph::machine::{Effect, Status};

use crate::world::{PROMISE, World};

/// A loop whose reviewer is at work.
fn in_review(front: &str) -> World {
    let mut world = World::begun(front);
    world.answer(PROMISE, None);
    world.finish(JobResult::Audited(Box::default()));
    assert_eq!(world.phase(), "working prove");
    world
}

fn review(world: &World, passes: Option<bool>, dollars: f64, trouble: Option<Trouble>) -> JobResult {
    let mut run = *world.iteration("", Exit::Code(0), None).try_as_iterated().unwrap();
    run.reply.usage.cost_usd = Some(dollars);
    run.reply.trouble = trouble;
    JobResult::Reviewed(Box::new(Review { run, passes }))
}

#[test]
fn a_review_costs_money_and_no_iteration() {
    let mut world = in_review("done_when: it works");
    world.finish(review(&world, Some(true), 0.5, None));
    assert_eq!(world.state.verdict().unwrap().proof, [Proof::Reviewer]);
    assert_eq!((world.state.usage.cost_usd, world.state.usage.iteration), (Some(0.5), 1));
}

#[test]
fn a_plain_agent_is_no_reviewer_by_default() {
    let mut world = World::begun("done_when: it works\nagent: plain");
    world.answer(PROMISE, None);
    world.finish(JobResult::Audited(Box::default()));
    assert_eq!(world.state.verdict().unwrap().proof, []);
}

#[test]
fn a_reviewer_waits_out_the_providers_trouble() {
    let mut world = in_review("done_when: it works");
    for _ in 0..5 {
        let decision = world.finish(review(&world, None, 0.0, Some(Trouble::Outage)));
        assert_eq!(world.state.shown.status, Status::Waiting);
        world.now = decision.timers.due.unwrap();
        assert_eq!(world.step().effects, [Effect::StartJob]);
    }
    assert_eq!((world.phase().as_str(), world.state.usage.iteration), ("working prove", 1));
}

#[test]
fn a_claim_does_not_pass_for_want_of_money_to_review_it() {
    let mut world = in_review("done_when: it works\nmax_cost: 1");
    world.finish(review(&world, None, 1.0, Some(Trouble::Budget)));
    assert_eq!(world.state.shown.status, Status::NeedsReview);
    assert!(world.reason().contains("max_cost"));
}

#[test]
fn only_an_edit_that_may_be_the_users_costs_an_iteration() {
    for (agent_wrote_note, phases) in [
        (Some(true), &["collecting"][..]),
        (Some(false), &["working iterate", "working iterate"]),
        (None, &["working iterate", "collecting"]),
    ] {
        let mut world = World::begun("");
        for phase in phases {
            world.text += "More.\n";
            world.answer(PROMISE, None);
            world.finish(JobResult::Audited(Box::new(Audit { agent_wrote_note, ..Audit::default() })));
            assert_eq!(world.phase(), *phase, "{agent_wrote_note:?}");
        }
    }
}
