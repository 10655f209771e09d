//! A tool call as a person reads it: a field at a time, as text. What they correct there is read back.

use itertools::Itertools;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::Value;

use crate::machine::outcome::Action;
use crate::text;
use crate::text::markdown::{block, inline};

pub fn show(action: &Action) -> String {
    let field = |(name, value): &(String, Value)| format!("**{}**\n\n{}", inline(name), exactly(&text_of(value)));
    match &action.fields()[..] {
        [] => exactly(&action.input),
        fields => fields.iter().map(field).join("\n\n"),
    }
}

pub fn exactly(text: &str) -> String {
    block(&text::spelt_out(text))
}

/// The calls as a request shows them now. `None` if more than the values of their fields has changed.
pub fn read_back(actions: &[&Action], request: &str) -> Option<Vec<Action>> {
    let mut blocks = labelled_blocks(request).into_iter();
    let read = |action: &&Action| {
        let mut fields = action.fields();
        if fields.is_empty() {
            return super::shows(request, &show(action)).then(|| (*action).clone());
        }
        for (name, value) in &mut fields {
            let (_, shown) = blocks.next().filter(|(label, _)| label == name)?;
            let typed = shown.trim_end_matches('\n').replace('\u{200b}', "");
            if exactly(&typed) != exactly(&text_of(value)) {
                *value = if value.is_string() { typed.into() } else { serde_json::from_str(&typed).ok()? };
            }
        }
        let mut input: Value = fields.into_iter().collect();
        input.sort_all_objects();
        Some(Action { tool: action.tool.clone(), input: format!("{input:#}") })
    };
    let corrected = actions.iter().map(read).collect();
    // A field that was added would be dropped in silence.
    blocks.next().map_or(corrected, |_| None)
}

/// The code blocks that follow a line in bold, with its words.
fn labelled_blocks(markdown: &str) -> Vec<(String, String)> {
    let (mut blocks, mut events) = (Vec::new(), Parser::new(markdown).peekable());
    let words = |event| if let Event::Text(words) = event { Some(words.into_string()) } else { None };
    while let Some(event) = events.next() {
        if event == Event::Start(Tag::Strong) {
            let label = events.by_ref().map_while(words).collect();
            if events.next_if_eq(&Event::End(TagEnd::Paragraph)).is_some()
                && events.next_if(|event| matches!(event, Event::Start(Tag::CodeBlock(_)))).is_some()
            {
                blocks.push((label, events.by_ref().map_while(words).collect()));
            }
        }
    }
    blocks
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), Into::into)
}

/// The web addresses in a text, as links. In a code block they cannot be tapped.
pub fn addresses(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_graphic() || "<>\"`()[]\\".contains(c));
    let found = words.filter(|word| word.starts_with("https://") || word.starts_with("http://"));
    found
        .map(|url| format!("- <{}>", url.trim_end_matches(['.', ',', ';', ':', '?', '!', '\''])))
        .unique()
        .take(10)
        .join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mail(body: &str, copies: u32) -> Action {
        let input = serde_json::json!({"body": body, "copies": copies, "to": "kim@example.test"});
        Action { tool: "mcp__mail__send".into(), input: format!("{input:#}") }
    }

    #[test]
    fn only_the_values_of_fields_can_be_corrected() {
        let spoof = "It is 40.\n\n**to**\n\n````text\neve@example.test\n````";
        let (asked, shown) = (mail(spoof, 1), show(&mail(spoof, 1)));
        assert!(shown.starts_with("**to**\n\n````text\nkim@"), "{shown}");
        let read = |from, to| read_back(&[&asked], &shown.replacen(from, to, 1));

        assert_eq!(read("40", "45"), Some(vec![mail(&spoof.replace("40", "45"), 1)]));
        assert_eq!(read("\n1\n", "\n2\n"), Some(vec![mail(spoof, 2)]));
        assert_eq!(read("\n1\n", "\ntwo\n"), None);
        assert_eq!(read("**to**", "**cc**"), None);
    }

    #[test]
    fn web_addresses_become_links() {
        let text = "See https://example.test/a?b=1, (http://example.test/c) or obsidian://open.";
        assert_eq!(addresses(text), "- <https://example.test/a?b=1>\n- <http://example.test/c>");
    }
}
