//! Ralph's Stop hook in Claude Code's settings.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use crate::format::to_json;
use crate::{disk, platform, text};

/// Claude Code overrides the ninth block in a row. Ralph has a cap of its own.
const BLOCK_CAP: (&str, &str) = ("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "1000");
/// The hook runs the task's check, which has its own time limit.
const TIMEOUT_SECONDS: u32 = 24 * 3600;

/// Adds the hook to a project's settings and leaves the rest alone. Returns the file, if it changed.
pub fn install(project: &Path) -> Result<Option<PathBuf>> {
    let path = project.join(".claude/settings.json");
    let before = read(&path)?;
    let mut settings = before.clone();
    add_hook(&mut settings, &command()?).with_context(|| {
        format!("{} was left alone: make its `env` and `hooks` objects, and `hooks.Stop` a list", path.display())
    })?;
    if settings == before {
        return Ok(None);
    }
    fs_err::create_dir_all(project.join(".claude"))?;
    // In place, so that a link stays a link and the file keeps its permissions.
    fs_err::write(&path, to_json(&settings))?;
    Ok(Some(path))
}

/// Whether a conversation in this folder has the hook, from its project or from the user's settings.
pub fn is_installed(folder: &Path) -> bool {
    let folders = folder.ancestors().map(Path::to_owned).chain(std::env::home_dir());
    let mut files = folders
        .flat_map(|folder| ["settings.json", "settings.local.json"].map(|name| folder.join(".claude").join(name)));
    files.any(|file| read(&file).is_ok_and(|mut settings| own_hook(&mut settings).is_some()))
}

fn read(path: &Path) -> Result<Value> {
    let bytes = disk::read_if_present(path)?.unwrap_or_default();
    let parse = || match text::decode(&bytes).map_err(anyhow::Error::msg)?.trim() {
        "" => Ok(json!({})),
        json => anyhow::Ok(serde_json::from_str(json)?),
    };
    parse().with_context(|| format!("{} was left alone; make it valid JSON first", path.display()))
}

/// Settings are often shared through git, so the bare name is used where it works.
fn command() -> Result<String> {
    let own = platform::own_program()?;
    let is_on_path = which::which("ralph").is_ok_and(|found| found.canonicalize().ok() == own.canonicalize().ok());
    let program = if is_on_path { "ralph".into() } else { own.to_string_lossy() };
    Ok(format!("{} hook stop", shlex::try_quote(&program)?))
}

fn add_hook(settings: &mut Value, command: &str) -> Option<()> {
    fn object<'a>(parent: &'a mut Value, key: &str) -> Option<&'a mut Map<String, Value>> {
        parent.as_object_mut()?.entry(key).or_insert(json!({})).as_object_mut()
    }
    object(settings, "env")?.entry(BLOCK_CAP.0).or_insert(BLOCK_CAP.1.into());
    if let Some(hook) = own_hook(settings) {
        hook["command"] = command.into();
    } else {
        let hook = json!({"hooks": [{"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}]});
        object(settings, "hooks")?.entry("Stop").or_insert(json!([])).as_array_mut()?.push(hook);
    }
    Some(())
}

fn own_hook(settings: &mut Value) -> Option<&mut Value> {
    let groups = settings.pointer_mut("/hooks/Stop")?.as_array_mut()?.iter_mut();
    let mut hooks = groups.filter_map(|group| group.get_mut("hooks")?.as_array_mut()).flatten();
    hooks.find(|hook| {
        hook["command"].as_str().is_some_and(|command| command.contains("ralph") && command.ends_with(" hook stop"))
    })
}
