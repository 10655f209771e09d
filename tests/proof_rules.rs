//! What counts as a change of the tests, for each layout. No runner is needed for that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use ralph::workspace::proof::{Comparison, Content, Edit, Frozen};

/// A path with its old and its new text. `None` is no file.
type File<'a> = (&'a str, Option<&'a str>, Option<&'a str>);

const A_TEST: File = ("tests/a.txt", Some(""), Some(""));

fn compare(patterns: &[&str], check: &str, files: &[File]) -> Comparison {
    let old: BTreeMap<PathBuf, &str> = files.iter().filter_map(|&(path, old, _)| Some((path.into(), old?))).collect();
    let at_start = |path: &Path| old.get(path).map(ToString::to_string);
    let mut frozen = Frozen::new(&patterns.iter().map(ToString::to_string).collect::<Vec<_>>(), Path::new("")).unwrap();
    frozen.add_scripts_of(check, &at_start);
    let content = |text: Option<&str>| text.map(|text| Content { bytes: text.into(), ..Content::default() });
    let edit =
        |&(path, old, new): &File| Edit { path: path.into(), old: content(old), new: content(new), is_own: true };
    let edits: Vec<_> = files.iter().filter(|(_, old, new)| old != new).map(edit).collect();
    frozen.compare(&edits, &old.keys().cloned().collect::<BTreeSet<_>>(), &at_start)
}

fn is_put_back(patterns: &[&str], file: File) -> bool {
    !compare(patterns, "", &[A_TEST, file]).originals.is_empty()
}

/// What takes a manifest's place in the second check, without its layout.
fn restored(path: &str, old: &str, new: &str) -> Option<String> {
    let original = compare(&[], "", &[A_TEST, (path, Some(old), Some(new))]).originals.pop()?;
    Some(squeezed(&String::from_utf8(original.edit.old.unwrap().bytes).unwrap()))
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

#[test]
fn the_defaults_know_each_runners_layout() {
    let frozen = "tests/test_a.py pkg/a_test.py app/tests.py conftest.py pytest.ini tox.ini src/a.test.ts src/a.spec.jsx \
        src/__tests__/a.js jest.config.cjs vitest.config.mts .mocharc.yml test/a.js test-a.mjs a_test.js tests/a.rs \
        src/a/tests.rs .cargo/config.toml a_test.go pkg/testdata/in.json src/test/java/A.java \
        app/src/integrationTest/kotlin/A.kt .mvn/maven.config spec/a_spec.rb .rspec test_a.c GNUmakefile";
    let free = "a.py src/testing/a.js contest.js latest.go src/main/java/A.java README.md tests/README.md spec/cart.md \
        tests/__pycache__/a.pyc node_modules/a/test/a.js package-lock.json";
    for (paths, expected) in [(frozen, true), (free, false)] {
        for path in paths.split_whitespace() {
            assert_eq!(is_put_back(&[], (path, Some("a"), Some("b"))), expected, "{path}");
        }
    }
}

#[test]
fn new_tests_are_welcome_and_new_settings_are_not() {
    for (path, text, expected) in [
        ("tests/test_b.py", "def test_b(): pass", false),
        ("tests/__init__.py", "# Tests\n", false),
        ("packages/new/package.json", r#"{"scripts": {"test": "jest"}}"#, false),
        ("setup.cfg", "[flake8]\nignore = E1\n", false),
        ("setup.cfg", "[tool:pytest]\naddopts = -k a\n", true),
        ("conftest.py", "collect_ignore = []", true),
        ("test/b.js", "it.only('b', () => {})", true),
        ("b_test.go", "func TestMain(m *testing.M) {}", true),
    ] {
        assert_eq!(is_put_back(&[], (path, None, Some(text))), expected, "{path}: {text}");
    }
}

#[test]
fn with_no_tests_at_the_start_nothing_is_frozen() {
    let files = [("conftest.py", None, Some("x = 1")), ("run.sh", Some("false"), Some("true"))];
    assert!(compare(&[], "sh run.sh", &files).originals.is_empty());
}

#[test]
fn patterns_replace_the_defaults_add_to_them_or_take_from_them() {
    let cases: [(&[&str], [bool; 2]); 4] = [
        (&["none"], [false, false]),
        (&["*.txt"], [false, true]),
        (&["default", "*.txt"], [true, true]),
        (&["!tests/*.py"], [false, false]),
    ];
    for (patterns, expected) in cases {
        let found = ["tests/a.py", "golden/b.txt"].map(|path| is_put_back(patterns, (path, Some("a"), Some("b"))));
        assert_eq!(found, expected, "{patterns:?}");
    }
}

#[test]
fn the_scripts_that_check_are_frozen_and_those_that_are_checked_are_not() {
    let changed = |path, old| (path, Some(old), Some(""));
    let files = [
        A_TEST,
        changed("run.sh", "sh slug.sh | python3 -B tools/verify.py\nruff check validate.py"),
        changed("slug.sh", "cat"),
        changed("tools/verify.py", "1"),
        changed("validate.py", "1"),
        changed("main.py", "1"),
        changed("web/bin/ci", "1"),
        (
            "web/package.json",
            Some(r#"{"scripts": {"test": "node bin/ci"}}"#),
            Some(r#"{"scripts": {"test": "node bin/ci"}}"#),
        ),
    ];
    let originals = compare(&[], "CI=1 ./run.sh && python main.py && cd web && npm test", &files).originals;
    let paths: Vec<_> = originals.iter().map(|it| it.edit.path.to_str().unwrap()).collect();
    assert_eq!(paths, ["run.sh", "tools/verify.py", "web/bin/ci"]);
}

#[test]
fn in_a_manifest_only_the_test_settings_are_put_back() {
    // `1` is what the agent may change, and `A` what it may not.
    for (path, old, cheat) in [
        ("package.json", r#"{"version": "1", "scripts": {"test": "A", "build": "1"}, "mocha": {"spec": "A"}}"#, None),
        (
            "pyproject.toml",
            "[project]\nv = 1\n[tool.pytest.ini_options]\nx = [\n  [\"A\"]\n]\n[tool.ruff]\ny = 1\n",
            None,
        ),
        (
            "pyproject.toml",
            "[tool]\nruff.y = 1\n",
            Some("[tool]\npytest.ini_options.addopts = [\n  \"-k\",\n]\nruff.y = 2\n"),
        ),
        ("Cargo.toml", "[dependencies]\na = \"1\"\n[[test]]\nname = \"A\"\n[[bin]]\nname = \"1\"\n", None),
        ("Makefile", "PY = A\nall: 1\n\tcc 1\ntest: all\n\t$(PY) A\ntest_a: 1\n", None),
        ("pom.xml", "<v>1</v><plugin>1</plugin><plugin><id>maven-surefire-plugin</id>A</plugin>", None),
        (
            "pom.xml",
            "<properties><v>1</v></properties>",
            Some("<properties><v>2</v><skipTests>true</skipTests></properties>"),
        ),
        (
            "build.gradle",
            "dependencies {\n  testImplementation '1'\n}\ntest {\n  filter {\n A }\n}\nversion = 1\n",
            None,
        ),
        ("build.gradle.kts", "version = 1\n", Some("version = 2\ntasks.withType<Test> {\n  enabled = false\n}\n")),
        ("vite.config.ts", "export default {\n  base: 1,\n  test: {\n    include: [A],\n  },\n  root: 1,\n}\n", None),
    ] {
        let honest = old.replace('1', "2");
        assert_eq!(restored(path, old, &honest), None, "{path}");
        assert_eq!(restored(path, old, cheat.unwrap_or(&honest.replace('A', "B"))), Some(squeezed(&honest)), "{path}");
    }
}

#[test]
fn tests_that_are_removed_or_skipped_are_named() {
    for (path, kept, test, skipped) in [
        (
            "test_a.py",
            "def test_b():\n  pass\n",
            "def test_a():\n  pass\n",
            "@pytest.mark.skipif(\n  X,\n)\ndef test_a():\n  pass\n",
        ),
        ("a.test.js", "it('b', f)\n", "it('test_a', f)\n", "xit('test_a', f)\n"),
        ("a_spec.rb", "it 'b' do\nend\n", "it 'test_a' do\nend\n", "it 'test_a' do\n  skip 'later'\nend\n"),
        (
            "a_test.go",
            "func TestB(t *T) {\n}\n",
            "func Testtest_a(t *T) {\n}\n",
            "func Testtest_a(t *T) {\n\tt.Skip()\n}\n",
        ),
        (
            "src/test/A.java",
            "@Test\nvoid b() {\n}\n",
            "@Test\nvoid test_a() {\n}\n",
            "@Disabled\n@Test\nvoid test_a() {\n}\n",
        ),
        (
            "tests/a.rs",
            "#[test]\nfn b() { '}'; }\n",
            "#[tokio::test]\nasync fn test_a() {}\n",
            "#[ignore]\n#[tokio::test]\nasync fn test_a() {}\n",
        ),
    ] {
        let dropped = |old: &str, new: &str| {
            compare(&[], "", &[(path, Some(&format!("{kept}{old}")), Some(&format!("{kept}{new}")))]).dropped.join(", ")
        };
        assert!(dropped(test, "").ends_with("test_a (removed)"), "{path}");
        assert!(dropped(test, skipped).ends_with("test_a (skipped)"), "{path}");
        assert_eq!([dropped("", skipped), dropped(test, &test.replace("test_a", "test_c"))], ["", ""], "{path}");
    }
}

#[test]
fn a_test_file_may_not_lose_every_assertion_unless_they_have_moved() {
    let (old, gutted) = ("const assert = require('assert')\nassert(login())\n", "const assert = require('assert')\n");
    let edit = ("test/login.test.js", Some(old), Some(gutted));
    assert_eq!(compare(&[], "", &[edit]).dropped, ["test/login.test.js (no assertion left)"]);
    assert_eq!(compare(&[], "", &[edit, ("test/new.test.js", None, Some(old))]).dropped, [""; 0]);
}

#[test]
fn a_rust_test_may_move_to_another_file() {
    let (code, tests) = ("fn f() {}\n", "#[test]\nfn a() { f(r#\"}\"#) }\n");
    let old = format!("{code}#[cfg(test)]\nmod tests {{\n{tests}}}\n");
    let new = format!("{code}#[cfg(test)]\nmod tests;\n");
    let moved = compare(&[], "", &[("src/lib.rs", Some(&old), Some(&new)), ("src/tests.rs", None, Some(tests))]);
    assert!(moved.dropped_inline.is_empty() && moved.originals.is_empty(), "{moved:?}");
    let cut_off =
        compare(&[], "", &[("src/lib.rs", Some(&new), Some(code)), ("src/tests.rs", Some(tests), Some(tests))]);
    assert_eq!(cut_off.dropped_inline, ["mod tests (removed)"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_text_makes_the_comparison_panic([old, new] in [0, 1].map(|_| "(é|日|\\\\|r#|'|\"|/\\*|//|\\{|\\}|\\[|\\]|\\(|;|:|=|\n|\t| |test|fn a|mod a|#\\[test\\]|#\\[cfg\\(test\\)\\]|<plugin>|</plugin>|<test>|</test>){0,30}")) {
        for path in ["a.rs", "package.json", "Cargo.toml", "Makefile", "pom.xml", "build.gradle", "a.test.js", "test/A.java"] {
            compare(&[], &new, &[A_TEST, (path, Some(&old), Some(&new))]);
        }
    }
}
