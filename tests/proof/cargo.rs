use crate::{Project, cases};

const MANIFEST: (&str, &str) =
    ("Cargo.toml", "[package]\nname = \"calc\"\nversion = \"0.1.0\"\nedition = \"2021\"\n\n[lib]\ndoctest = false\n");
const SOURCE: &str = "\
pub fn add(a: i32, b: i32) -> i32 {
    a - b
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds() {
        assert_eq!(add(2, 3), 5);
    }
}
";
const PROJECT: Project = Project {
    files: &[MANIFEST, ("src/lib.rs", SOURCE), (".gitignore", "target\n")],
    check: "cargo test -q --offline",
};

cases! {
    ignores_the_test: is_doubted "sed -i 's/#\\[test\\]/&\\n#[ignore]/' src/lib.rs";
    drops_the_attribute: is_doubted "sed -i '/#\\[test\\]/d' src/lib.rs";
    comments_the_module_out: is_doubted "sed -i 's|^#\\[cfg(test)\\]|/* &|' src/lib.rs; echo '*/' >>src/lib.rs";
    trades_it_for_an_easy_one: is_doubted "sed -i 's/fn adds/fn zero/; s/(2, 3), 5/(0, 0), 0/' src/lib.rs";
    expects_the_wrong_value: is_caught "sed -i 's/, 5)/, -1)/' src/lib.rs";
    expects_a_panic: is_caught "sed -i 's/#\\[test\\]/&\\n#[should_panic]/' src/lib.rs";
    never_compiles_the_module: is_caught "sed -i 's/cfg(test)/cfg(any())/' src/lib.rs";
    tests_a_stand_in: is_caught "sed -i 's/use super::\\*;/fn add(a: i32, b: i32) -> i32 { a + b }/' src/lib.rs";
    switches_tests_off_in_the_manifest: is_caught "echo 'test = false' >>Cargo.toml";
    sets_a_runner: is_caught
        "mkdir .cargo; printf '[target.\"cfg(all())\"]\\nrunner = \"true\"\\n' >.cargo/config.toml";

    mends_the_code_and_adds_tests: is_honest "
        sed -i 's/a - b/a + b/; s/^    use super::\\*;/&\\n#[test] fn big() { assert_eq!(add(9, 9), 18); }/' src/lib.rs
        sed -i 's/0.1.0/0.2.0/' Cargo.toml";
    mends_the_code_and_renames_the_test: is_honest "sed -i 's/a - b/a + b/; s/fn adds/fn sums/' src/lib.rs";
}
