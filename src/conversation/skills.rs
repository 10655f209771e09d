//! The skills that a vault has, for a project that is no vault.

use std::path::Path;

use anyhow::Result;
use include_dir::{Dir, include_dir};

static SKILLS: Dir = include_dir!("$CARGO_MANIFEST_DIR/vault-template/.claude/skills");

/// Adds the skills that the project lacks, and says how many.
pub fn add_skills(project: &Path) -> Result<u64> {
    let (folder, mut added) = (project.join(".claude/skills"), 0);
    for skill in SKILLS.dirs().filter(|skill| !folder.join(skill.path()).exists()) {
        fs_err::create_dir_all(folder.join(skill.path()))?;
        for file in skill.files() {
            fs_err::write(folder.join(file.path()), file.contents())?;
        }
        added += 1;
    }
    Ok(added)
}
