//! Which files are frozen, and as what.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::manifest::Format;

/// In `frozen`, the word for all that is frozen when the key is not set.
const DEFAULT: &str = "default";
const NONE: &str = "none";

const TESTS: &str = "
    test/ tests/ spec/ __tests__/ __snapshots__/ __fixtures__/ testdata/ e2e/
    **/src/*Test/ **/src/testFixtures/ **/src/it/
    test*.py *_test.py *_tests.py
    *.test.* *.spec.* *.test-d.ts test.[jt]s test.[cm][jt]s test-*.[jt]s test-*.[cm][jt]s *[-_]test.[jt]s *[-_]test.[cm][jt]s
    tests.rs test.rs *_tests.rs *_test.rs *_test.go *_spec.rb *_test.rb
    test.c test_*.c *_test.c test_*.cc *_test.cc test_*.cpp *_test.cpp
    test.sh tests.sh test[-_]*.sh *[-_]test.sh *[-_]tests.sh *.bats
    *.snap *.golden *.expected expected.txt expected.out expected[-_]output*";

/// What decides which tests run, or what runs in their place. A new one counts as a change.
const SETTINGS: &str = "
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py .coveragerc
    sitecustomize.py usercustomize.py pytest.py unittest.py **/pytest/__main__.py **/unittest/__main__.py
    **/test/**/__init__.py **/tests/**/__init__.py
    jest.config.* jest.setup.* setupTests.* __mocks__/ vitest.config.* vitest.workspace.* vitest.setup.*
    .mocharc* mocha.opts .c8rc* .nycrc* node.config.json .npmrc
    **/.cargo/config **/.cargo/config.toml nextest.toml
    maven.config junit-platform.properties testng.xml
    .rspec .rspec-local spec_helper.rb rails_helper.rb
    GNUmakefile makefile";

/// What lies among tests and is none: other people's code, what a run leaves behind, and prose.
const EXEMPT: &str = "
    node_modules/ vendor/ site-packages/ __pycache__/ .pytest_cache/ .hypothesis/
    *.pyc *.o *.class *.log .coverage .DS_Store README* **/spec/**/*.md";

/// Make takes a file of such a name for a goal that is met already.
const GOALS: [&str; 2] = ["test", "check"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A test, its data, or a script that the check runs.
    Test,
    Settings,
    /// Only its test settings are frozen.
    Manifest(Format),
    /// Only the tests in it are frozen.
    RustSource,
}

/// All paths start at the top of what is recorded: the workdir, or its worktree.
pub struct Frozen {
    /// The task's own patterns, which start at its workdir.
    own: Gitignore,
    workdir: PathBuf,
    defaults: Option<Defaults>,
    pub(super) scripts: BTreeSet<PathBuf>,
}

struct Defaults {
    tests: Gitignore,
    settings: Gitignore,
    exempt: Gitignore,
}

impl Frozen {
    /// Patterns take the place of the defaults, unless they name them or only take away from them.
    pub fn new(patterns: &[String], workdir: &Path) -> Result<Self> {
        let has_defaults = patterns.iter().any(|it| it == DEFAULT) || patterns.iter().all(|it| it.starts_with('!'));
        let own = patterns.iter().map(String::as_str).filter(|it| ![DEFAULT, NONE].contains(it));
        let list = |names: &str| matcher(names.split_whitespace());
        let defaults = match has_defaults {
            true => Some(Defaults { tests: list(TESTS)?, settings: list(SETTINGS)?, exempt: list(EXEMPT)? }),
            false => None,
        };
        Ok(Self { own: matcher(own)?, workdir: workdir.into(), defaults, scripts: BTreeSet::new() })
    }

    pub fn role(&self, path: &Path) -> Option<Role> {
        let own = path.strip_prefix(&self.workdir).map(|path| self.own.matched_path_or_any_parents(path, false));
        match own {
            Ok(own) if own.is_ignore() => return Some(Role::Test),
            Ok(own) if own.is_whitelist() => return None,
            _ => {}
        }
        let defaults = self.defaults.as_ref()?;
        let covers = |list: &Gitignore| list.matched_path_or_any_parents(path, false).is_ignore();
        if covers(&defaults.exempt) {
            None
        } else if covers(&defaults.settings) || GOALS.iter().any(|goal| path.ends_with(goal)) {
            Some(Role::Settings)
        } else if covers(&defaults.tests) || self.scripts.contains(path) {
            Some(Role::Test)
        } else if let Some(format) = Format::of(path) {
            Some(Role::Manifest(format))
        } else {
            path.extension().is_some_and(|extension| extension == "rs").then_some(Role::RustSource)
        }
    }

    pub(super) fn workdir(&self) -> &Path {
        &self.workdir
    }
}

fn matcher<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    for pattern in patterns {
        builder.add_line(None, pattern).with_context(|| format!("frozen: `{pattern}` is no pattern"))?;
    }
    Ok(builder.build()?)
}
