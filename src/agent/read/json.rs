//! JSON read leniently. The CLIs update themselves, so a field of a new shape counts as missing,
//! and spoils none of the others. What is not asked for is never decoded.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::event::EXCERPT_BYTES;

#[derive(Default)]
pub struct Object<'a>(BTreeMap<&'a str, &'a RawValue>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok().map(Self)
    }

    pub fn get<T: Deserialize<'a>>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.0.get(key)?.get()).ok()
    }

    pub fn text(&self, key: &str) -> Cow<'a, str> {
        // It is known to be JSON, and long answers are worth not scanning again.
        let quoted = self.0.get(key).and_then(|value| value.get().strip_prefix('"')?.strip_suffix('"'));
        let plain = quoted.filter(|text| memchr::memchr(b'\\', text.as_bytes()).is_none());
        plain.map_or_else(|| Cow::Owned(self.get(key).unwrap_or_default()), Cow::Borrowed)
    }

    pub fn count(&self, key: &str) -> u64 {
        self.get(key).unwrap_or_default()
    }

    pub fn is(&self, key: &str) -> bool {
        self.get(key) == Some(true)
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| value.get() != "null")
    }

    pub fn object(&self, key: &str) -> Self {
        Self(self.get(key).unwrap_or_default())
    }

    /// A list of objects.
    pub fn list(&self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.get::<Vec<_>>(key).unwrap_or_default().into_iter().map(Self)
    }

    /// The fields that are objects, with their names.
    pub fn members(&self) -> impl Iterator<Item = (&'a str, Self)> {
        self.0.iter().filter_map(|(name, value)| Some((*name, Self::parse(value.get())?)))
    }

    /// The start of a value of any shape, as text.
    pub fn excerpt(&self, key: &str) -> Cow<'a, str> {
        let json = self.0.get(key).map(|value| value.get()).filter(|json| *json != "null").unwrap_or_default();
        let start = |bytes| &json[..json.floor_char_boundary(bytes)];
        if !json.starts_with('"') {
            return start(EXCERPT_BYTES + 4).into();
        }
        if json.len() <= 2 * EXCERPT_BYTES {
            return self.text(key);
        }
        // The cut may fall inside an escape, and the longest of those has twelve bytes.
        let close = |back| serde_json::from_str(&format!("{}…\"", start(2 * EXCERPT_BYTES - back))).ok();
        (0..12).find_map(close).map_or(start(EXCERPT_BYTES).into(), Cow::Owned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_text_wherever_the_cut_falls() {
        for shift in 0..12 {
            let json = format!("{{\"a\":\"{}{}\"}}", "x".repeat(shift), "\\ud83d\\ude00".repeat(100));
            let text = Object::parse(&json).unwrap().excerpt("a");
            assert!(text.ends_with("😀😀…"), "{text}");
        }
    }
}
