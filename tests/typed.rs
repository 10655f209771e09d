//! The readers behind what people and other tools type.

use chrono::{Local, TimeDelta};
use ralph::config::Config;
use ralph::machine::Time;
use ralph::note::{Note, Schedule, Settings};

fn note(front: &str) -> Result<Note, String> {
    Note::read(format!("---\n{front}\n---\nDo it.").as_bytes()).map_err(|flaw| flaw.to_string())
}

fn settings(front: &str) -> Settings {
    Settings::default().with(&note(front).unwrap().keys)
}

/// A Saturday.
fn noon() -> Time {
    "2027-01-02T12:00:00".parse::<chrono::NaiveDateTime>().unwrap().and_local_timezone(Local).unwrap().to_utc()
}

fn shown(time: Time) -> String {
    time.with_timezone(&Local).format("%m-%d %H:%M").to_string()
}

#[test]
fn schedules_are_read_as_people_say_them() {
    for (typed, next) in [
        ("weekday 08:00", "01-04 08:00"),
        ("Every day at 10pm", "01-02 22:00"),
        ("day 12:00", "01-03 12:00"),
        ("7:30", "01-03 07:30"),
        ("Mondays 9:00", "01-04 09:00"),
        ("tues, thursday and fri 9:15 AM", "01-05 09:15"),
        ("weekend 10:00", "01-03 10:00"),
        ("2h", "01-02 13:30"),
        ("hour", "01-02 12:30"),
        ("45 minutes", "01-02 12:15"),
        ("*/20 * * * *", "01-02 12:20"),
        ("0 8 1 * *", "02-01 08:00"),
        ("0 9 * * MON-FRI", "01-04 09:00"),
        ("@daily", "01-03 00:00"),
    ] {
        let schedule = settings(&format!("every: {typed}")).every.unwrap();
        assert_eq!(shown(schedule.next_after(noon(), noon() - TimeDelta::minutes(30)).unwrap()), next, "{typed}");
    }
    for typed in ["5", "0s", "5ms", "monday", "day 25:00", "fortnight 8:00", "0 0 30 2 *", "* * *", "é9", "2 years"] {
        assert!(Schedule::parse(typed).unwrap_err().contains("weekday 08:00"), "{typed}");
    }
}

#[test]
fn values_with_one_reading_are_read_and_others_are_not() {
    for (typed, moment) in [
        ("10pm", "01-02 22:00"),
        ("31.01.2027", "01-31 00:00"),
        ("Jan 31, 2027", "01-31 00:00"),
        ("31 January 2027 at 9:30 pm", "01-31 21:30"),
        ("2027-01-31T08:15", "01-31 08:15"),
    ] {
        assert_eq!(shown(settings(&format!("not_before: {typed}")).not_before.unwrap().moment(noon())), moment);
    }
    assert_eq!(settings("max_cost: 2,50").max_cost.dollars, 2.5);
    for front in ["not_before: 01/02/2027", "not_before: 01-02-03", "not_before: 10", "max_cost: 2,500"] {
        assert!(note(front).is_err(), "{front}");
    }
    let config = Config::parse("parallel: \"2\"\nretention: {days: '3'}").unwrap();
    assert_eq!((config.parallel.get(), config.retention.days), (2, 3));
    assert!(Config::parse("parallel: 0").is_err());
}

#[test]
fn tasknotes_keys_are_obeyed() {
    assert_eq!(shown(settings("scheduled: 2030-01-04").not_before.unwrap().moment(noon())), "01-04 00:00");
    for (list, after) in [
        (
            "\n  - uid: \"[[Ops/Order it]]\"\n    reltype: FINISHTOSTART\n    gap: P1D\n  - uid: \"[[b|B]]\"",
            "Ops/Order it,b",
        ),
        ("\n  - uid: \"[A](Tasks/a%20b.md)\"\n    reltype: FINISHTOSTART", "Tasks/a b.md"),
        ("\n  - uid: a\n    reltype: FINISHTOSTART", "a"),
        ("\n  - \"[[a]]\"", "a"),
        (" []", ""),
    ] {
        assert_eq!(settings(&format!("blockedBy:{list}")).after.join(","), after);
    }
    for (front, reason) in [
        ("recurrence: DTSTART:20270104;FREQ=WEEKLY;BYDAY=MO", "`every: "),
        ("tags:\n  - task\n  - archived", "archived"),
        ("status: shipped\ncompletedDate: 2027-01-01", "completed"),
        ("status: blocked", "blocked"),
        ("status: On-Hold", "on hold"),
        ("status: archived", "archived"),
    ] {
        assert!(note(front).unwrap().on_hold.is_some_and(|held| held.contains(reason)), "{front}");
    }
    let open = note("status: open\ndue: 2030-01-01\ntags: [task]\nrecurrence: FREQ=DAILY\nevery: day 8:00").unwrap();
    assert_eq!((open.on_hold, open.hints), (None, vec![]));
}

#[test]
fn keys_that_only_look_like_those_are_pointed_out() {
    for (front, meant) in [
        ("dependsOn: a", "`after`"),
        ("dependencies: [react, vue]", "`after`"),
        ("start-date: 2030-01-01", "`not_before`"),
        ("repeat: daily", "`every`"),
        ("when: tomorrow", "`every`"),
    ] {
        let note = note(front).unwrap();
        assert!(note.keys.is_empty() && note.hints.concat().contains(meant), "{front}");
    }
}
