//! The files that define the service. The library's own quote nothing for systemd, and give launchd no log.

use std::path::Path;

use itertools::Itertools;
use service_manager::ServiceInstallCtx;

const RESTART_SECONDS: u32 = 10;

pub fn systemd_unit(service: &ServiceInstallCtx) -> String {
    let program = quoted(&service.program.to_string_lossy());
    let args = service.args_iter().map(|arg| quoted(&arg.to_string_lossy().replace('$', "$$")));
    let variables = service.environment.iter().flatten();
    format!(
        include_str!("service.unit"),
        command = [program].into_iter().chain(args).join(" "),
        environment = variables.map(|(name, value)| quoted(&format!("{name}={value}"))).join(" "),
        restart_seconds = RESTART_SECONDS,
    )
}

/// One word of a unit file, as systemd.syntax(7) has it.
fn quoted(word: &str) -> String {
    let escape = |letter: char| match letter {
        '%' => "%%".into(),
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_ascii_control() => format!("\\x{:02x}", letter as u8),
        _ => letter.to_string(),
    };
    format!("\"{}\"", word.chars().map(escape).join(""))
}

/// launchd ends only the watcher's process group, which supervisors have left.
pub fn launchd_plist(service: &ServiceInstallCtx, errors: &Path) -> String {
    let variables = service.environment.iter().flatten();
    format!(
        include_str!("service.plist"),
        label = element("string", &service.label.to_qualified_name()),
        command = service.cmd_iter().map(|word| element("string", &word.to_string_lossy())).join(""),
        environment = variables.map(|(name, value)| element("key", name) + &element("string", value)).join(""),
        errors = element("string", &errors.to_string_lossy()),
        restart_seconds = RESTART_SECONDS,
    )
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

/// Whether macOS keeps a background program out of this folder until the user lets it in.
pub fn needs_consent(folder: &Path, home: &Path) -> bool {
    let guarded = ["Desktop", "Documents", "Downloads", "Library/Mobile Documents", "Library/CloudStorage", "/Volumes"];
    guarded.iter().any(|name| folder.starts_with(home.join(name)))
}

#[cfg(test)]
mod tests {
    use service_manager::RestartPolicy;

    use super::*;

    #[test]
    fn a_property_list_holds_any_path_as_text() {
        let service = ServiceInstallCtx {
            label: "ralph.vault".parse().unwrap(),
            program: "/bin/ralph".into(),
            args: vec!["watch".into(), "/R&D <notes>".into()],
            contents: None,
            username: None,
            working_directory: None,
            environment: Some(vec![("PATH".into(), "/a:/b".into())]),
            autostart: true,
            restart_policy: RestartPolicy::default(),
        };
        let plist = launchd_plist(&service, "/state/launchd.log".as_ref());
        for part in [
            "<key>Label</key><string>ralph.vault</string>",
            "<array><string>/bin/ralph</string><string>watch</string><string>/R&amp;D &lt;notes&gt;</string></array>",
            "<dict><key>PATH</key><string>/a:/b</string></dict>",
            "<key>StandardErrorPath</key><string>/state/launchd.log</string>",
        ] {
            assert!(plist.contains(part), "no {part} in {plist}");
        }
    }

    #[test]
    fn a_vault_in_documents_icloud_or_on_another_disk_needs_consent() {
        let needs = |vault: &str| needs_consent(vault.as_ref(), "/Users/me".as_ref());
        assert!(needs("/Users/me/Documents/vault") && needs("/Volumes/Stick/vault"));
        assert!(needs("/Users/me/Library/Mobile Documents/iCloud~md~obsidian/Documents/vault"));
        assert!(!needs("/Users/me/vault") && !needs("/Users/me/Documents-old"));
    }
}
