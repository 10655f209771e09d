//! The files that a note links or embeds.

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};

const MOST: usize = 50;

/// Their names or paths as they are typed, without headings. Web addresses are left out.
pub fn in_text(text: &str) -> Vec<String> {
    if !text.contains('[') {
        return Vec::new();
    }
    let target = |event| {
        let Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) = event else {
            return None;
        };
        let file = dest_url.split('#').next()?.trim();
        match link_type {
            LinkType::WikiLink { .. } => Some(file.to_owned()),
            LinkType::Email => None,
            _ if file.contains(':') => None,
            _ => Some(percent_decode_str(file).decode_utf8_lossy().into_owned()),
        }
    };
    let targets = Parser::new_ext(text, Options::ENABLE_WIKILINKS).filter_map(target);
    targets.filter(|file| !file.is_empty()).unique().take(MOST).collect()
}
