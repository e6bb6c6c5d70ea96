//! Questions to the person, on stderr and stdin.

use std::io::{BufRead, Write};

use anyhow::Result;

use crate::report::terminal::printable;
use crate::store::hinted;

/// A line of input, trimmed. The end of input is never taken for consent: it fails with `hint`.
pub async fn line(question: &str, hint: &str) -> Result<String> {
    let _ = write!(std::io::stderr(), "{} ", printable(question));
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lock().lines().next().transpose()).await??;
    answer.map(|answer| answer.trim().to_owned()).ok_or_else(|| {
        let _ = writeln!(std::io::stderr());
        hinted("the question got no answer", hint)
    })
}

pub async fn confirm(question: &str, suggested: bool, hint: &str) -> Result<bool> {
    let question = format!("{question} {}", if suggested { "[Y/n]" } else { "[y/N]" });
    loop {
        match line(&question, hint).await?.to_lowercase().as_str() {
            "" => return Ok(suggested),
            "y" | "yes" | "是" => return Ok(true),
            "n" | "no" | "否" => return Ok(false),
            _ => {}
        }
    }
}

/// The index of one of `options`.
pub async fn choose(question: &str, options: &[String], hint: &str) -> Result<usize> {
    let listed: String =
        options.iter().zip(1..).map(|(option, number)| format!("{number:>3}. {option}\n")).collect();
    loop {
        let answer = line(&format!("{listed}{question} [1]"), hint).await?;
        let number = if answer.is_empty() { Some(1) } else { answer.parse().ok() };
        if let Some(number) = number.filter(|number| (1..=options.len()).contains(number)) {
            return Ok(number - 1);
        }
    }
}
