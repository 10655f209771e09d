//! `every`: the times at which a note fires.

use chrono::{DateTime, TimeDelta, Timelike, Utc, Weekday};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::value;

const EXAMPLES: &str = "`weekday 08:00`, `day 22:00`, `monday 9:00`, `2h` or a cron line such as `0 8 1 * *`";

#[derive(Clone, Debug, serde::Serialize)]
#[serde(transparent)]
pub struct Schedule {
    pub typed: String,
    #[serde(skip)]
    rhythm: Rhythm,
}

#[derive(Clone, Debug)]
enum Rhythm {
    Interval(TimeDelta),
    /// In local time.
    Calendar(Box<Cron>),
}

impl PartialEq for Schedule {
    fn eq(&self, other: &Self) -> bool {
        self.typed == other.typed
    }
}

impl Schedule {
    pub fn parse(typed: &str) -> Result<Self, String> {
        let text = typed.to_lowercase();
        let text = text.trim_start_matches("every ").trim();
        let rhythm = interval(text).or_else(|| calendar(&days_and_time(text).unwrap_or_else(|| text.into())));
        match rhythm {
            Some(rhythm) => Ok(Self { typed: typed.into(), rhythm }),
            None => Err(format!("`{typed}` is no schedule; write {EXAMPLES}")),
        }
    }

    /// Its first time after `time`. An interval counts from `since`.
    pub fn next_after(&self, time: DateTime<Utc>, since: DateTime<Utc>) -> Option<DateTime<Utc>> {
        match &self.rhythm {
            Rhythm::Interval(interval) => {
                let (passed, step) = ((time - since).num_milliseconds().max(0), interval.num_milliseconds());
                Some(since + TimeDelta::milliseconds((passed / step + 1) * step))
            }
            Rhythm::Calendar(cron) => {
                // chrono's local zone gives the two passes of a repeated hour in the wrong order.
                let time = Timestamp::from_second(time.timestamp()).ok()?.to_zoned_datetime(TimeZone::system());
                DateTime::from_timestamp(cron.find_next_occurrence(&time, false).ok()?.timestamp().as_second(), 0)
            }
        }
    }

    /// How far the clock may be set back before the schedule starts afresh, rather than wait for it to catch up.
    pub fn patience(&self) -> TimeDelta {
        match self.rhythm {
            Rhythm::Interval(interval) => interval,
            Rhythm::Calendar(_) => TimeDelta::hours(25),
        }
    }
}

fn interval(text: &str) -> Option<Rhythm> {
    let span = match text {
        "minute" | "hour" | "day" | "week" => value::duration(&format!("1 {text}")),
        // Nobody who writes a bare number here means seconds.
        _ if !text.ends_with(char::is_alphabetic) => return None,
        _ => value::duration(text),
    };
    TimeDelta::from_std(span.ok()?).ok().filter(|&span| span >= TimeDelta::seconds(1)).map(Rhythm::Interval)
}

fn calendar(line: &str) -> Option<Rhythm> {
    // As in cron, a fixed hour that daylight saving repeats or skips comes once.
    let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard).build();
    let cron = parser.parse(line).ok()?;
    // The 30th of February is well-formed, but never comes.
    cron.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), false).ok()?;
    Some(Rhythm::Calendar(Box::new(cron)))
}

/// `monday and thursday at 9am` as a cron line.
fn days_and_time(text: &str) -> Option<String> {
    let (days, time) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
    let time = value::time_of_day(time)?;
    let words = days.split([' ', ',']).filter(|word| !["", "and", "at"].contains(word));
    let days: Vec<String> = words.map(cron_days).collect::<Option<_>>()?;
    let days = if days.is_empty() { "*".into() } else { days.iter().join(",") };
    Some(format!("{} {} {} * * {days}", time.second(), time.minute(), time.hour()))
}

fn cron_days(word: &str) -> Option<String> {
    Some(match word.trim_end_matches('s') {
        "day" | "daily" => "*".into(),
        "weekday" | "workday" => "1-5".into(),
        "weekend" => "0,6".into(),
        day => day.parse::<Weekday>().ok()?.num_days_from_sunday().to_string(),
    })
}
