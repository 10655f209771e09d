//! Single values, in the spellings that people use.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, Datelike, Days, Local, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Budget {
    pub dollars: f64,
    /// Someone set it, so it holds on a flat-rate subscription too.
    #[serde(skip)]
    pub is_set: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Context {
    Fresh,
    Resume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    Urgent,
    High,
    Normal,
    Low,
}

pub fn optional_text(text: &str) -> Result<Option<String>, String> {
    Ok(Some(text.into()))
}

pub fn boolean(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err(format!("`{text}` is neither true nor false")),
    }
}

pub fn whole_number(text: &str, least: u32) -> Result<u32, String> {
    let number = text.strip_suffix(".0").unwrap_or(text).parse().ok();
    number.filter(|&number| number >= least).ok_or_else(|| format!("`{text}` is not a whole number from {least} up"))
}

/// A number in the config, also in quotes. It fails inside the visitor, so that the error has its line.
pub fn number<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display>>(deserializer: D) -> Result<T, D::Error> {
    struct Visitor<T>(PhantomData<T>);

    impl<T: FromStr<Err: fmt::Display>> de::Visitor<'_> for Visitor<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a number")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.trim().parse().map_err(|fault| E::custom(format!("`{text}` will not do: {fault}")))
        }
    }

    deserializer.deserialize_str(Visitor(PhantomData))
}

pub fn budget(text: &str) -> Result<Budget, String> {
    let amount = text.to_lowercase().replace("usd", "").replace('$', "");
    // In `2,500` the comma may be for thousands, but not in `2,50`.
    let has_decimal_comma = amount.trim().split_once(',').is_some_and(|(_, cents)| cents.len() <= 2);
    let amount = if has_decimal_comma { amount.replace(',', ".") } else { amount };
    (amount.trim().parse().ok())
        .filter(|amount: &f64| amount.is_finite() && *amount > 0.0)
        .map(|dollars| Budget { dollars, is_set: true })
        .ok_or_else(|| format!("`{text}` is not an amount of dollars above zero, such as 2.50"))
}

/// A span such as `90s` or `2 hours`; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let span = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text.to_lowercase().replace('\u{a0}', " ")).ok(),
    };
    span.filter(|&span| span <= LONGEST)
        .ok_or_else(|| format!("`{text}` is not a duration of up to a year, such as 90s or 2 hours"))
}

pub fn time_limit(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|span| !span.is_zero()).ok_or_else(|| "it must be above zero".into())
}

/// The words of a value in lower case, without any decoration.
pub fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

/// Names of tasks: a line each, or as `[[links]]`.
pub fn task_names(text: &str) -> Vec<String> {
    let names: Vec<&str> = match text.contains("[[") {
        true => text.split(['[', ']', '\n']).collect(),
        false => text.lines().collect(),
    };
    let target = |link: &str| {
        let name = link.split('|').next().unwrap_or_default();
        let name = if text.contains("[[") { name.split('#').next().unwrap_or_default() } else { name };
        name.trim_matches([' ', ',', '"', '\'']).to_owned()
    };
    names.into_iter().map(target).filter(|name| !name.is_empty()).collect()
}

pub fn promise(text: &str) -> Result<String, String> {
    let inner = text.trim_start_matches("<promise>").trim_end_matches("</promise>").trim();
    match inner.is_empty() || inner.contains("promise>") {
        true => Err("it must be the text between the tags".into()),
        false => Ok(inner.into()),
    }
}

/// The name goes on an agent's command line, where it must not pass for an option.
pub fn model(name: &str) -> Result<String, String> {
    if name.starts_with('-') { Err(format!("`{name}` is not a model's name")) } else { Ok(name.into()) }
}

pub fn context(text: &str) -> Result<Context, String> {
    match text.to_lowercase().as_str() {
        "fresh" => Ok(Context::Fresh),
        "resume" => Ok(Context::Resume),
        _ => Err(format!("`{text}` is neither fresh nor resume")),
    }
}

pub fn priority(text: &str) -> Priority {
    match words(text).iter().map(String::as_str).find(|&word| word != "priority") {
        Some("urgent" | "critical" | "p0") => Priority::Urgent,
        Some("high" | "p1") => Priority::High,
        Some("low" | "p3") => Priority::Low,
        _ => Priority::Normal,
    }
}

pub fn seconds<S: Serializer>(span: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    match span.subsec_nanos() {
        0 => serializer.serialize_u64(span.as_secs()),
        _ => serializer.serialize_f64(span.as_secs_f64()),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum NotBefore {
    At(DateTime<Utc>),
    /// A time of day alone.
    Daily(NaiveTime),
}

impl NotBefore {
    pub fn parse(text: &str) -> Result<Self, String> {
        let spaced = text.to_uppercase().replacen('T', " ", 1);
        let zoned = || text.parse().or_else(|_| DateTime::parse_from_str(&spaced, "%F %H:%M%#z")).ok();
        let at = zoned().map(|time| time.to_utc()).or_else(|| date_and_time(text).map(local));
        at.map(Self::At)
            .or_else(|| time_of_day(text).map(Self::Daily))
            .ok_or_else(|| format!("`{text}` is not a date or time such as 2027-01-31, 2027-01-31 22:00 or 22:00"))
    }

    /// The moment that is meant, in a note that was saved at `saved`.
    pub fn moment(self, saved: DateTime<Utc>) -> DateTime<Utc> {
        match self {
            Self::At(moment) => moment,
            Self::Daily(time) => {
                let today = saved.with_timezone(&Local).date_naive().and_time(time);
                local(if local(today) < saved { today + Days::new(1) } else { today })
            }
        }
    }
}

/// `22:00`, `10pm` or `10:30 PM`.
pub fn time_of_day(text: &str) -> Option<NaiveTime> {
    let text: String = text.to_uppercase().split_whitespace().collect();
    let text = if text.contains(':') { text } else { text.replace("AM", ":00AM").replace("PM", ":00PM") };
    ["%H:%M:%S%.f", "%H:%M", "%I:%M%p"].iter().find_map(|format| NaiveTime::parse_from_str(&text, format).ok())
}

/// Only the forms that have one reading: `01/02/2027` and `01-02-03` have several.
fn date_and_time(text: &str) -> Option<NaiveDateTime> {
    let text = text.replace(',', " ");
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%B %d %Y", "%d %B %Y"].iter().find_map(|format| {
        let (date, rest) = NaiveDate::parse_and_remainder(&text, format).ok().filter(|(date, _)| date.year() > 999)?;
        match rest.trim().trim_start_matches(['T', 't']).trim_start_matches("at ") {
            "" => Some(date.into()),
            time => time_of_day(time).map(|time| date.and_time(time)),
        }
    })
}

/// A time that the change to summer time skips is taken an hour later.
fn local(time: NaiveDateTime) -> DateTime<Utc> {
    let place = |time: NaiveDateTime| {
        // chrono can give the two passes of a repeated hour in either order.
        let times = time.and_local_timezone(Local);
        times.earliest().min(times.latest())
    };
    let placed = place(time).or_else(|| place(time + Duration::from_secs(3600)));
    placed.map_or(time.and_utc(), |time| time.to_utc())
}
