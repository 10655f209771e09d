//! Takes the logins out of a tool's settings, so that the rest can be shown.

const SECRET_WORDS: &[&str] = &["auth", "token", "pass", "secret", "key", "credential", "extraheader", "cookie", "otp"];

/// Whether a setting or a variable of this name may hold a secret.
pub fn names_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// For files with a setting on each line: INI, TOML and plain YAML.
pub fn settings(text: &str) -> String {
    let holds_secret = |line: &str| {
        let line = line.trim_start_matches([' ', '\t', '#', ';']);
        let value_start = line.find('=').or_else(|| line.find(' '));
        !line.starts_with('[') && value_start.is_some_and(|at| names_secret(&line[..at]))
    };
    text.split_inclusive('\n').filter(|line| !holds_secret(line)).map(without_logins).collect()
}

/// Removes `user:password@` from each URL. The user of an SSH address is no secret.
pub fn without_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = part.split(['/', ' ', '\n', '"']).next().unwrap_or_default();
        let host_start = authority.rfind('@').filter(|_| !kept.ends_with("ssh")).map_or(0, |at| at + 1);
        kept = kept + "://" + &part[host_start..];
    }
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn logins_go_and_settings_stay() {
        let kept =
            "registry=https://npm.test/\n[branch \"auth\"]\n\tmerge = refs/heads/auth\nurl = ssh://git@a.test/b\n";
        let secret = "//npm.test/:_authToken=x\n# _password = x\nnpmAuthToken: x\n\textraheader = AUTHORIZATION: x\n";
        assert_eq!(super::settings(&format!("{kept}{secret}")), kept);
        assert_eq!(
            super::settings("a = https://u:p@ss@a.test/b@c http://t@b.test"),
            "a = https://a.test/b@c http://b.test"
        );
    }
}
