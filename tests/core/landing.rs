//! How a row of loops is cut into batches.

use ralph::machine::landing::{Candidate, Ending, Landing, Merge, Move, Next, Trial};
use ralph::machine::outcome::{Check, Exit};

/// Lands twenty loops, of which the `faulty` ones fail any batch. Returns the batches' sizes, and who was blamed.
fn land_twenty(faulty: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let (mut landing, mut sizes, mut blamed) = (Landing::default(), Vec::new(), Vec::new());
    let (mut batch, mut next) = (0..0, landing.begin());
    while batch.start < 20 {
        next = match next {
            Next::Merge => {
                landing.after_merge(Merge::Clean(Candidate { onto: "a".into(), commit: "b".into(), to_sign: None }))
            }
            Next::Try { room, .. } => {
                batch.end = (batch.start + room).min(20);
                sizes.push(batch.len());
                let exit = Exit::Code(faulty.iter().any(|it| batch.contains(it)).into());
                landing.after_trial(batch.len(), Trial::Ran(Check { exit, output: String::new() }))
            }
            Next::Move { is_checked } => landing.after_move(batch.len(), Move::Done, is_checked),
            Next::End(ending) => {
                if ending != (Ending::Landed { is_checked: true }) {
                    blamed.extend(batch.clone());
                }
                batch.start = batch.end;
                landing.begin()
            }
        };
    }
    (sizes, blamed)
}

#[test]
fn loops_that_all_pass_take_one_trial() {
    assert_eq!(land_twenty(&[]), (vec![20], vec![]));
}

#[test]
fn one_faulty_loop_is_found_in_about_half_as_many_trials_as_there_are_loops() {
    for faulty in 0..20 {
        let (sizes, blamed) = land_twenty(&[faulty]);
        assert_eq!(blamed, [faulty]);
        assert!(sizes.len() <= 12, "{sizes:?}");
    }
}

#[test]
fn a_row_of_failures_is_halved_only_once() {
    let all: Vec<_> = (0..20).collect();
    assert_eq!(land_twenty(&all), ([&[20, 10, 5, 3, 2][..], &[1; 20]].concat(), all));
}
