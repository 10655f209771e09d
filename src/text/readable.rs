//! An agent's markdown, written anew from the parts that only show: nothing in it runs or loads by itself.

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use super::markdown::{block, code, encode_path, escape, inert};
use super::printable;

/// The links that a click may follow out of the vault.
const SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

/// Gives the link to a file that the text names by its path, if the reader can reach that.
pub type Locate<'a> = &'a dyn Fn(&str) -> Option<String>;

struct Writer<'a> {
    locate: Locate<'a>,
    /// The text so far, and that of each element that is open.
    texts: Vec<String>,
    /// For each open element, what it is.
    open: Vec<Tag<'a>>,
}

/// Its headings come below those of the page. Pictures become links; HTML and all kinds of code are only shown.
pub fn readable(markdown: &str, locate: Locate) -> String {
    let markdown = printable(markdown);
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_WIKILINKS;
    let mut writer = Writer { locate, texts: vec![String::new()], open: Vec::new() };
    for event in pulldown_cmark::TextMergeStream::new(Parser::new_ext(&markdown, options)) {
        writer.take(event);
    }
    inert(writer.texts.concat().trim())
}

/// Its words alone, for a property. Some readers take properties for markdown, so none may be left.
pub fn words(markdown: &str) -> String {
    let word = |event| match event {
        Event::Text(text) | Event::Code(text) => text.into_string(),
        Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::Heading(_)) | Event::SoftBreak | Event::HardBreak => {
            " ".into()
        }
        _ => String::new(),
    };
    let words: String = Parser::new(markdown).map(word).collect();
    words.replace('<', "‹").replace('[', "(").replace(']', ")").replace('`', "'")
}

impl<'a> Writer<'a> {
    fn take(&mut self, event: Event<'a>) {
        let is_verbatim = matches!(self.open.last(), Some(Tag::CodeBlock(_) | Tag::HtmlBlock));
        let text = match event {
            Event::Start(tag) => {
                self.open.push(tag);
                return self.texts.push(String::new());
            }
            Event::End(end) => self.close(end),
            Event::Text(text) | Event::Html(text) if is_verbatim => text.into_string(),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => prose(&text),
            Event::Code(text) if self.open.contains(&Tag::TableCell) => code(&text).replace('|', r"\|"),
            Event::Code(text) => code(&text),
            Event::SoftBreak => "\n".into(),
            Event::HardBreak => "  \n".into(),
            Event::Rule => "\n\n***\n\n".into(),
            _ => String::new(),
        };
        if let Some(outer) = self.texts.last_mut() {
            // A block begins on a line of its own, and needs no more than one blank line.
            let breaks = |text: &mut dyn Iterator<Item = char>| text.take_while(|&c| c == '\n').count();
            let had = if is_verbatim { 0 } else { breaks(&mut outer.chars().rev()) };
            *outer += &text[had.min(breaks(&mut text.chars()))..];
        }
    }

    fn close(&mut self, end: TagEnd) -> String {
        let (tag, inner) = (self.open.pop(), self.texts.pop().unwrap_or_default());
        let apart = |text: &str| format!("\n\n{}\n\n", text.trim_matches('\n'));
        match tag {
            Some(Tag::Heading { .. }) => apart(&format!("### {}", inner.replace('\n', " "))),
            Some(Tag::CodeBlock(_) | Tag::HtmlBlock) => apart(&block(&inner)),
            Some(Tag::BlockQuote(_)) => apart(&prefixed(inner.trim_matches('\n'), "> ", "> ")),
            Some(Tag::List(_)) if self.open.last() == Some(&Tag::Item) => format!("\n{inner}"),
            Some(Tag::Item) => {
                let marker = match self.open.last_mut() {
                    Some(Tag::List(Some(number))) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "- ".into(),
                };
                prefixed(inner.trim_matches('\n'), &marker, &" ".repeat(marker.len())) + "\n"
            }
            Some(Tag::TableCell) => format!(" {inner} |"),
            Some(Tag::TableRow) => format!("|{inner}\n"),
            Some(Tag::TableHead) => {
                let columns = if let Some(Tag::Table(columns)) = self.open.last() { columns.len() } else { 1 };
                format!("|{inner}\n|{}\n", "---|".repeat(columns))
            }
            Some(Tag::Emphasis) => format!("*{inner}*"),
            Some(Tag::Strong) => format!("**{inner}**"),
            Some(Tag::Strikethrough) => format!("~~{inner}~~"),
            Some(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
                self.link(link_type, &dest_url, inner)
            }
            _ if matches!(end, TagEnd::Paragraph | TagEnd::List(_) | TagEnd::Table) => apart(&inner),
            _ => inner,
        }
    }

    fn link(&self, kind: LinkType, target: &str, label: String) -> String {
        let is_in_link = self.open.iter().any(|tag| matches!(tag, Tag::Link { .. } | Tag::Image { .. }));
        let is_web = SCHEMES.iter().any(|scheme| target.starts_with(scheme));
        let label = if label.is_empty() { escape(target) } else { label };
        match kind {
            _ if is_in_link => label,
            LinkType::WikiLink { .. } if !target.contains(|c| "[]<>`\\\n".contains(c)) => format!("[[{target}]]"),
            _ if is_web && !target.contains(|c: char| c.is_whitespace() || "<>\\`|".contains(c)) => {
                format!("[{label}](<{target}>)")
            }
            _ => match (self.locate)(&percent_encoding::percent_decode_str(target).decode_utf8_lossy()) {
                Some(path) => format!("[{label}]({})", encode_path(&path)),
                None if label == escape(target) => label,
                None => format!("{label} ({})", escape(target)),
            },
        }
    }
}

/// A `!` at the end would make an embed of a link that follows, and Dataview reads `key:: value`.
fn prose(text: &str) -> String {
    let text = escape(text).replace("::", ":\u{200b}:");
    if text.ends_with('!') { text + "\u{200b}" } else { text }
}

/// The text with `first` before its first line, and `rest` before each other.
pub fn prefixed(text: &str, first: &str, rest: &str) -> String {
    let line = |(number, line): (usize, &str)| match (number, line) {
        (0, _) => format!("{first}{line}"),
        (_, "") => rest.trim_end().into(),
        _ => format!("{rest}{line}"),
    };
    text.split('\n').enumerate().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use pulldown_cmark::CodeBlockKind;

    use super::*;

    fn shown(markdown: &str) -> String {
        readable(markdown, &|path| (!path.contains(':')).then(|| format!("../{path}")))
    }

    #[test]
    fn what_only_shows_is_kept() {
        let same = "### Title\n\nSome *words*, **bold** and `code`.\n\n1. one\n   - inner\n2. [[Note]]\n\n> quoted\n\n\
            | a | b |\n|---|---|\n| 1 | [site](<https://example.com/a>) |";
        assert_eq!(shown(same), same);
        assert_eq!(shown("![plot](my%20plot.png) [x](obsidian://run)"), "[plot](../my%20plot.png) x (obsidian://run)");
    }

    #[test]
    fn a_property_has_only_words() {
        let answer = "**Done**, in `a.rs`.\n\n- ![plot](https://e.test/p.png)<img src=x>\n- `![[Note]] <img>`";
        assert_eq!(words(answer).trim(), "Done, in a.rs. plot !((Note)) ‹img>");
    }

    const PIECES: [&str; 34] = [
        "\n",
        "\n\n",
        " ",
        "    ",
        "!",
        "[",
        "]",
        "(",
        ")",
        "[[",
        "]]",
        "<",
        ">",
        "`",
        "```",
        "~~~",
        "\\",
        "|",
        "- ",
        "> ",
        "# ",
        "*",
        "=",
        "$=",
        "---",
        "dataview",
        "a",
        "https://e.test/x",
        "<img src=x>",
        "<%",
        "&#33;",
        "&lt;",
        "![a](https://e.test/p.png)",
        "|a|\n|-|\n",
    ];

    proptest! {
        #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]
        #[test]
        fn nothing_runs_or_loads(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..14)) {
            let page = shown(&pieces.concat()) + "\n\n## Next";
            let events: Vec<_> = Parser::new_ext(&page, Options::ENABLE_TABLES | Options::ENABLE_WIKILINKS).collect();
            for event in &events {
                let is_live = match event {
                    Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => true,
                    Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => &**language != "text",
                    Event::Code(code) => code.trim_start().starts_with(['=', '$']),
                    _ => false,
                };
                prop_assert!(!is_live, "{event:?} in {page:?}");
            }
            prop_assert!(!page.contains("<%") && matches!(events.last(), Some(Event::End(TagEnd::Heading(_)))));
        }
    }
}
