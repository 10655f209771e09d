//! Reads when a usage limit ends: "resets 5pm (Europe/Vilnius)", "try again in 2 hours".

use std::time::Duration;

use jiff::civil::{self, Date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::machine::Time;

const CUES: [&str; 7] = ["reset", "try again", "retry", "reached|", "regain access", "available again", "until"];
const FILLERS: [&str; 8] = ["s", "at", "on", "in", "after", "and", "about", "tomorrow"];
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// A time of day that passed less long ago than this means today, by a clock that lags.
const LAG: SignedDuration = SignedDuration::from_mins(15);
/// No limit lasts this long, so such a time was misread.
const LONGEST: SignedDuration = SignedDuration::from_hours(40 * 24);

/// The time that the text states, if it is still to come.
pub fn stated(text: &str, now: Time) -> Option<Time> {
    let text = text.to_lowercase();
    let now = Timestamp::from_second(now.timestamp()).ok()?;
    let mut phrases = CUES.iter().flat_map(|cue| text.split(cue).skip(1));
    let until = phrases.find_map(|phrase| {
        let words = words(phrase.lines().next()?);
        exact(words.first()?).or_else(|| by_clock(&words, now)).or_else(|| after(&words, now))
    })?;
    let plausible = until > now && until.duration_since(now) < LONGEST;
    Time::from_timestamp(until.as_second(), 0).filter(|_| plausible)
}

fn words(phrase: &str) -> Vec<&str> {
    let words = phrase.split(|c: char| c.is_whitespace() || ",()[]\"".contains(c));
    let words = words.map(|word| word.trim_matches(['.', ':', '~']));
    words.filter(|word| !word.is_empty() && !FILLERS.contains(word)).take(12).collect()
}

/// RFC 3339, or seconds since 1970.
fn exact(word: &str) -> Option<Timestamp> {
    let epoch = || Timestamp::from_second(word.parse().ok().filter(|_| word.len() == 10)?).ok();
    word.parse().ok().or_else(epoch)
}

/// `2 hours 5 minutes`, `3h22m`, `34.5s`.
fn after(words: &[&str], now: Timestamp) -> Option<Timestamp> {
    let parse = |count| humantime::parse_duration(&words[..count].join(" ")).ok();
    let span = (1..=words.len()).rev().find_map(parse)?;
    let whole_seconds = span.as_secs().saturating_add((span.subsec_nanos() > 0).into());
    now.checked_add(Duration::from_secs(whole_seconds)).ok()
}

/// `5pm`, `17:00`, `Jan 5th, 2027 1:10 PM`, `5 January` or `2027-01-05 13:10`, then perhaps a zone.
fn by_clock(words: &[&str], now: Timestamp) -> Option<Timestamp> {
    let (day, words) = month_and_day(words).map_or((None, words), |(day, rest)| (Some(day), rest));
    let (time, words) = time_of_day(words).or(day.map(|_| (civil::Time::MIN, words)))?;
    let zone = match words.first().map(|name| (name, TimeZone::get(name))) {
        Some((_, Ok(zone))) => zone,
        Some((name, Err(_))) if name.contains('/') => return None,
        _ => TimeZone::system(),
    };
    let today = zone.to_datetime(now).date();
    let dates = match day {
        Some((month, day)) => [0, 1].map(|years| Date::new(today.year() + years, month, day)),
        None => [Ok(today), today.tomorrow()],
    };
    let times = dates.into_iter().flatten().flat_map(|date| zone.to_timestamp(date.to_datetime(time)));
    times.into_iter().find(|time| now.duration_since(*time) < LAG)
}

fn month_and_day<'a>(words: &'a [&'a str]) -> Option<((i8, i8), &'a [&'a str])> {
    if let Ok(date) = words.first()?.parse::<Date>() {
        return Some(((date.month(), date.day()), &words[1..]));
    }
    let [first, second, rest @ ..] = words else { return None };
    let read = |month: &str, day: &str| {
        let (month, _) = (1..).zip(MONTHS).find(|(_, name)| month.starts_with(name))?;
        Some((month, day.trim_end_matches(char::is_alphabetic).parse().ok()?))
    };
    let (month, day) = read(first, second).or_else(|| read(second, first))?;
    let has_year = rest.first().is_some_and(|year| year.len() == 4 && year.parse::<u16>().is_ok());
    Some(((month, day), &rest[has_year.into()..]))
}

fn time_of_day<'a>(words: &'a [&'a str]) -> Option<(civil::Time, &'a [&'a str])> {
    let (digits, half, rest) = match words {
        [digits, half @ ("am" | "pm"), rest @ ..] => (*digits, *half, rest),
        [word, rest @ ..] => {
            let (digits, half) = word.split_at(word.find(['a', 'p']).unwrap_or(word.len()));
            (digits, half, rest)
        }
        [] => return None,
    };
    let mut numbers = digits.split(':').map(|number| number.parse::<i8>().ok());
    let hour = match (numbers.next()??, half) {
        (hour @ 1..=12, "am") => hour % 12,
        (hour @ 1..=12, "pm") => hour % 12 + 12,
        (hour, "") if digits.contains(':') => hour,
        _ => return None,
    };
    let [minute, second] = [(); 2].map(|()| numbers.next().unwrap_or(Some(0)));
    Some((civil::Time::new(hour, minute?, second?, 0).ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_noon(text: &str) -> Option<String> {
        let noon = "2027-01-02T12:00:00Z".parse().unwrap();
        stated(text, noon).map(|time| time.format("%m-%d %T").to_string())
    }

    #[test]
    fn stated_times_are_read_in_their_zone() {
        for (text, expected) in [
            ("You've hit your limit · resets 5pm (Europe/Vilnius)", "01-02 15:00:00"),
            ("Your limit will reset at 7pm (Asia/Tokyo).", "01-03 10:00:00"),
            ("resets 12am (America/Los_Angeles)", "01-03 08:00:00"),
            ("resets 12:30pm (UTC)", "01-02 12:30:00"),
            ("resets Jan 5 at 9am (UTC)", "01-05 09:00:00"),
            ("or try again at Jan 5th, 2027 1:10\u{202f}PM UTC.", "01-05 13:10:00"),
            ("You will regain access on 2027-02-01 at 00:00 UTC.", "02-01 00:00:00"),
            ("resets on 2027-01-05 13:10 UTC", "01-05 13:10:00"),
            ("Usage limit reached until 5 January 2027 (UTC)", "01-05 00:00:00"),
            ("try again at 17:45 UTC", "01-02 17:45:00"),
            ("Try again in 2 hours 5 minutes.", "01-02 14:05:00"),
            ("try again later. Your quota will reset after 3h22m10s.]", "01-02 15:22:10"),
            ("Please retry in 34.5s.", "01-02 12:00:35"),
            ("Claude AI usage limit reached|1798895433", "01-02 13:10:33"),
            ("resets at 2027-01-02T16:00:00+02:00", "01-02 14:00:00"),
        ] {
            assert_eq!(at_noon(text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn a_time_that_cannot_be_right_is_no_time() {
        for text in [
            "You've hit your session limit",
            "resets 5pm (Mars/Olympus)",
            "resets 11:55am (UTC)",
            "resets 25:00",
            "try again in 300 years",
            "retry 5",
        ] {
            assert_eq!(at_noon(text), None, "{text}");
        }
    }
}
