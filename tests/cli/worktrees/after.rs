//! A task starts from the work of all its predecessors.

use super::*;

const ONE_FILE_EACH: &str = "echo $NAME >$NAME; echo \"I made $NAME.\"; promise";

#[test]
fn a_follower_has_the_work_and_the_answers_of_all() {
    let (t, code) = with_repository(ONE_FILE_EACH);
    t.note("last", "after: ['[[api]]', ui]").note("api", "").note("ui", "").until_idle().succeeds();

    assert_eq!(changes(&t, &code, "last"), "A api\nA last\nA ui");
    assert_has(t.prompt("last", 1), "I made api.");
    assert_has(report(&t, "last"), "1 file changed");
}

#[test]
fn a_branch_that_was_merged_or_only_deleted_still_counts() {
    let (t, code) = with_repository(ONE_FILE_EACH);
    t.note("api", "").note("ui", "").until_idle().succeeds();
    let (api, ui) = (branch(&t, "api"), branch(&t, "ui"));
    sh(&t, &code, &format!("git merge -q --squash {api}; git commit -qm api; git branch -qD {api} {ui}"));
    t.note("last", &format!("after: [api, {}]", t.id("ui"))).until_idle().succeeds();

    assert_eq!(changes(&t, &code, "last"), "A last\nA ui");
}

#[test]
fn what_the_user_has_added_to_a_predecessors_branch_counts() {
    let (t, code) = with_repository(ONE_FILE_EACH);
    t.note("api", "").until_idle().succeeds();
    let api = branch(&t, "api");
    sh(&t, &code, &format!("git switch -q {api}; echo fix >fix; git add .; git commit -qm fix; git switch -q main"));
    t.note("last", "after: api").until_idle().succeeds();

    assert_eq!(changes(&t, &code, "last"), "A api\nA fix\nA last");
}

#[test]
fn a_conflict_is_named_in_the_first_prompt_and_has_to_be_resolved() {
    let (t, code) = with_repository(
        r#"case $NAME.$N in
        last.1) cp file.txt "$T/found"; git merge --abort;;
        last.2) git merge $(grep -o 'git merge [0-9a-f]*' "$PROMPT" | head -1 | sed 's/.* //')
            echo both >file.txt; git commit -qam both;;
        *) echo $NAME >file.txt; echo $NAME >$NAME;;
        esac; promise"#,
    );
    t.note("last", "after: [api, ui]").note("api", "").note("ui", "").until_idle().succeeds();

    assert_has(t.prompt("last", 1), "The work of ui conflicts");
    assert_has(fs::read_to_string(t.outside("found")).unwrap(), "<<<<<<<");
    assert_has(t.prompt("last", 2), "Earlier work is still to be merged");
    assert_eq!(changes(&t, &code, "last"), "A api\nM file.txt\nA ui");
}
