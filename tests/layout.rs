//! What `ARCHITECTURE.md` says of the source holds.

use std::fs;
use std::path::Path;

use regex::Regex;

/// Each source file without its tests, with the module that it belongs to.
fn sources() -> Vec<(String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = ignore::Walk::new(&root).flatten().map(ignore::DirEntry::into_path);
    let read = |file: std::path::PathBuf| {
        let name = file.strip_prefix(&root).unwrap().display().to_string();
        let text = fs::read_to_string(&file).unwrap().split("#[cfg(test)]").next().unwrap().to_owned();
        (name.split(['/', '.']).next().unwrap().to_owned(), name, text)
    };
    files.filter(|file| file.extension().is_some_and(|it| it == "rs")).map(read).collect()
}

#[test]
fn each_module_imports_only_from_those_listed_below_it() {
    let rows = include_str!("../ARCHITECTURE.md").split("| In `src/`").nth(1).unwrap().split("\n\n").next().unwrap();
    let name = Regex::new(r"`(\w+)(?:/|\.rs)`").unwrap();
    let first_cells = rows.lines().skip(2).map(|row| row.split('|').nth(1).unwrap());
    let order: Vec<&str> =
        first_cells.flat_map(|cell| name.captures_iter(cell)).map(|it| it.get(1).unwrap().as_str()).collect();
    let import = Regex::new(r"crate::(\w+|\{[^;]*\})").unwrap();
    for (module, file, text) in sources().into_iter().filter(|(module, ..)| !["lib", "main"].contains(&&**module)) {
        let own = order.iter().position(|name| *name == module).unwrap_or_else(|| panic!("{module} is not listed"));
        for used in import.captures_iter(&text) {
            let above = used[1].split(['{', '}', ',', ' ']).find(|name| order[..own].contains(name));
            assert_eq!(above, None, "{file} imports from above");
        }
    }
}

#[test]
fn no_result_is_thrown_away_unlogged() {
    let discard = Regex::new(r"(?m)(^\s*|let |=> |\| )_ = .*").unwrap();
    let found = |(_, file, text): (_, String, String)| {
        discard.find_iter(&text).map(|line| format!("{file}: {}", line.as_str().trim())).collect::<Vec<_>>()
    };
    assert_eq!(sources().into_iter().flat_map(found).collect::<Vec<_>>(), [""; 0], "use `or_log`");
}
