//! The files that editors, browsers and sync tools leave beside the real ones.

const ENDINGS: [&str; 9] = ["~", ".tmp", ".swp", ".bak", ".part", ".partial", ".crdownload", ".download", ".!sync"];
const NAMES: [&str; 3] = ["thumbs.db", "desktop.ini", "icon\r"];

/// Whether a file of this name is not worth a word.
pub fn is_litter(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with(['.', '~'])
        || (name.starts_with('#') && name.ends_with('#'))
        || NAMES.contains(&name.as_str())
        || ENDINGS.iter().any(|end| name.ends_with(end))
}

/// The name that a sync tool will give this file once it has all of it.
pub fn delivered_as(name: &str) -> Option<&str> {
    let syncthing = || name.strip_prefix(".syncthing.").or(name.strip_prefix("~syncthing~"))?.strip_suffix(".tmp");
    let nextcloud = || without_hex(name.strip_prefix('.')?, ".~");
    let rclone = || without_hex(name.strip_suffix(".partial")?, ".");
    let resilio = || name.strip_suffix(".!sync");
    let icloud = || name.strip_prefix('.')?.strip_suffix(".icloud");
    syncthing().or_else(nextcloud).or_else(rclone).or_else(resilio).or_else(icloud)
}

fn without_hex<'a>(name: &'a str, mark: &str) -> Option<&'a str> {
    let (name, number) = name.rsplit_once(mark)?;
    number.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(name)
}
