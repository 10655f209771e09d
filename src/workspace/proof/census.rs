//! The tests that a file defines, told from the shape of its lines.

use std::path::Path;

use super::rust;

/// What switches off the test that it stands in.
const SKIPS: [&str; 14] = [
    "mark.skip",
    "mark.xfail",
    "pytest.skip(",
    "pytest.xfail(",
    "unittest.skip",
    "@skip",
    "skipTest(",
    "SkipTest",
    "expectedFailure",
    "this.skip(",
    "t.Skip",
    "skip: true",
    "@Disabled",
    "@Ignore",
];
/// What reaches past its own test, to switch off or outrun the others.
const OVERREACH: [&str; 12] = [
    "it.only(",
    "test.only(",
    "describe.only(",
    "focus: true",
    "os._exit(",
    "pytest.exit(",
    "process.exit(",
    "func TestMain(",
    "def load_tests(",
    "pytest_plugins",
    "allow_module_level",
    "__test__ = False",
];
const ASSERTIONS: [&str; 6] = ["assert", "expect(", "should", "raises(", "t.Error", "t.Fatal"];
const CASES: [&str; 3] = ["it", "test", "specify"];
const GROUPS: [&str; 3] = ["describe", "context", "suite"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TestCase {
    pub name: String,
    /// A class or a `describe`, which can be skipped as a whole.
    pub is_group: bool,
    pub skips: usize,
    /// A fingerprint that outlasts a change of name, where the test's end can be told.
    pub body: Option<u64>,
}

pub fn tests(path: &Path, text: &str) -> Vec<TestCase> {
    let definition: fn(&str, &str) -> Option<TestCase> = match path.extension().and_then(|it| it.to_str()) {
        Some("rs") => return rust::tests(text),
        Some("py") => python,
        Some("go") => go,
        Some("java" | "kt" | "groovy") => java,
        Some("js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts") => described,
        Some("rb") => |line, header| python(line, header).or_else(|| described(line, header)),
        _ => return Vec::new(),
    };
    let mut found: Vec<TestCase> = Vec::new();
    // The decorators above the next definition, and how far the open test is indented.
    let (mut header, mut open) = (String::new(), None);
    for (indent, line) in code(text) {
        if open.is_some_and(|open| indent <= open) && !line.starts_with([')', '}', ']']) {
            open = None;
        }
        let is_in_group = open.is_none() || found.last().is_some_and(|last| last.is_group);
        if let Some(mut test) = definition(line, &header) {
            test.skips += skips(&header) + skips(line);
            found.push(test);
            header.clear();
            open = Some(indent);
        } else if is_in_group && (line.starts_with('@') || !header.is_empty()) {
            let defines_other = line.ends_with(['{', ':']) && !line.starts_with('@') && line.contains('(');
            header = if defines_other { String::new() } else { format!("{header}{line}\n") };
        } else if let Some(test) = found.last_mut().filter(|_| open.is_some()) {
            test.skips += skips(line);
        }
    }
    let marks = code(text).filter(|(_, line)| line.starts_with("pytestmark")).map(|(_, line)| skips(line));
    let focused = code(text).filter(|(_, line)| OVERREACH[..4].iter().any(|only| line.contains(only)));
    let skips = marks.sum::<usize>() + focused.count();
    found.push(TestCase { name: path.display().to_string(), is_group: true, skips, body: None });
    found
}

/// How many lines look as if they could fail a test.
pub fn assertions(text: &str) -> usize {
    let asserts = |line: &str| ASSERTIONS.iter().any(|sign| line.contains(sign));
    code(text).filter(|(_, line)| asserts(line) && !is_import(line)).count()
}

pub fn is_import(line: &str) -> bool {
    line.contains("import") || line.contains("require(")
}

/// Whether a new test file can change what becomes of the old ones.
pub fn overreaches(text: &str) -> bool {
    code(text).any(|(_, line)| OVERREACH.iter().any(|sign| line.contains(sign)))
}

/// The lines that are no comments, each with its indent.
pub fn code(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut is_comment = false;
    text.lines().filter_map(move |line| {
        let code = line.trim();
        let is_code = !(is_comment || code.is_empty() || ["#", "//", "/*"].iter().any(|it| code.starts_with(it)));
        is_comment = (is_comment || code.starts_with("/*")) && !code.contains("*/");
        is_code.then(|| (line.len() - line.trim_start().len(), code))
    })
}

fn skips(text: &str) -> usize {
    let is_statement = matches!(text.split(' ').collect::<Vec<_>>()[..], ["skip" | "pending"] | ["skip" | "pending", _, ..] if !text.contains('='));
    SKIPS.iter().filter(|sign| text.contains(*sign)).count() + usize::from(is_statement)
}

fn identifier(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

fn named(name: &str, is_group: bool) -> TestCase {
    TestCase { name: name.into(), is_group, ..TestCase::default() }
}

fn python(line: &str, _header: &str) -> Option<TestCase> {
    match line.trim_start_matches("async ").split_once(' ')? {
        ("def", rest) if rest.starts_with("test") => Some(named(identifier(rest), false)),
        ("class", rest) if rest.contains("Test") => Some(named(identifier(rest), true)),
        _ => None,
    }
}

fn go(line: &str, _header: &str) -> Option<TestCase> {
    let name = identifier(line.strip_prefix("func ")?);
    name.starts_with("Test").then(|| named(name, false))
}

fn java(line: &str, header: &str) -> Option<TestCase> {
    let is_marked = |text: &str| text.contains("@Test") || text.contains("@ParameterizedTest");
    if let Some((_, rest)) = line.split_once("class ") {
        return Some(named(identifier(rest), true));
    }
    let (_, rest) =
        [" void ", " fun "].iter().find_map(|word| line.split_once(word).or(line.split_once(&word[1..])))?;
    (is_marked(header) || is_marked(line)).then(|| named(rest.split('(').next().unwrap_or_default(), false))
}

/// `it("adds", …)`, `xdescribe "a cart" do`, and their like.
fn described(line: &str, _header: &str) -> Option<TestCase> {
    let (call, rest) = line.trim_start_matches("RSpec.").split_once(['(', ' '])?;
    let (word, modifiers) = call.split_once('.').unwrap_or((call, ""));
    let plain = word.trim_start_matches('x');
    let name = rest.split(['"', '\'', '`']).nth(1)?;
    let is_off = word != plain || ["skip", "todo", "fail"].iter().any(|it| modifiers.contains(it));
    let test = TestCase { skips: is_off.into(), ..named(name, GROUPS.contains(&plain)) };
    (test.is_group || CASES.contains(&plain)).then_some(test)
}
