//! Paths as people type them, and commands as their shell reads them.

use std::path::{Path, PathBuf};

/// Expands a leading `~` and drops enclosing quotes, as a Unix shell would have. Config files, prompts and
/// Windows shells do neither, and Explorer copies a path in quotes.
pub fn typed_path(typed: &Path) -> PathBuf {
    // In cmd, `"D:\models\"` arrives with its closing quote alone.
    let path = typed.to_str().map_or(typed, |text| text.trim_matches('"').as_ref());
    match path.strip_prefix("~").ok().zip(std::env::home_dir()) {
        Some((rest, folder)) => folder.join(rest),
        None => path.to_owned(),
    }
}

#[derive(Clone, Copy)]
pub enum Shell {
    Posix,
    PowerShell,
}

impl Shell {
    pub const NATIVE: Self = if cfg!(windows) { Self::PowerShell } else { Self::Posix };

    /// One argument, in quotes if it needs them.
    pub fn word(self, word: &str) -> String {
        let is_plain = |c: char| c.is_alphanumeric() || "-_./:".contains(c);
        if !word.is_empty() && word.chars().all(is_plain) { word.to_owned() } else { self.quoted(word) }
    }

    /// A line that runs a program with its arguments and with these variables set.
    pub fn line(self, environment: &[(String, String)], command: &[impl AsRef<str>]) -> String {
        let variables = environment.iter().map(|(name, value)| match self {
            Self::Posix => format!("{name}={}", self.word(value)),
            Self::PowerShell => format!("$env:{name}={};", self.quoted(value)),
        });
        let call = matches!(self, Self::PowerShell).then(|| "&".to_owned());
        let words = command.iter().map(|word| self.word(word.as_ref()));
        Vec::from_iter(variables.chain(call).chain(words)).join(" ")
    }

    fn quoted(self, word: &str) -> String {
        let escaped = match self {
            Self::Posix => word.replace('\'', r"'\''"),
            // PowerShell takes the typographic quotes for plain ones too.
            Self::PowerShell => "'‘’‚‛"
                .chars()
                .fold(word.to_owned(), |word, quote| word.replace(quote, &format!("{quote}{quote}"))),
        };
        format!("'{escaped}'")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shell_gets_the_words_back() {
        let environment = [("HOST".to_owned(), "a:1".to_owned())];
        let command = [r"C:\张 三\it's.exe", "-m", "$x’;", ""];
        let posix = shlex::split(&Shell::Posix.line(&environment, &command)).unwrap();
        assert_eq!(posix, [&["HOST=a:1"], &command[..]].concat());
        let expected = r"$env:HOST='a:1'; & 'C:\张 三\it''s.exe' -m '$x’’;' ''";
        assert_eq!(Shell::PowerShell.line(&environment, &command), expected);
    }
}
