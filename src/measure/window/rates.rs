//! How many characters go into one of the model's tokens.

use anyhow::Result;

use crate::backend::{Error, Message};
use crate::engine::tokens::Mix;
use crate::measure::corpus;
use crate::measure::lab::Lab;
use crate::store::calibration::CharsPerToken;

/// `None` if the server counts no tokens. `plain` keeps Ollama's model loaded as a plain client has it.
pub async fn chars_per_token(lab: &Lab<'_>, plain: bool) -> Result<Option<CharsPerToken>> {
    let llm = &lab.llm;
    let tokenize = async |text: &str| llm.in_time(llm.backend.count_tokens(&llm.facts.id, text)).await;
    let has_tokenizer = tokenize("Hi").await?.is_some_and(|count| count > 0);
    let count = async |text: &str| -> Result<Option<f64>> {
        if has_tokenizer {
            return Ok(tokenize(text).await?.map(f64::from));
        }
        let mut request = llm.request(vec![Message::user(format!("Hi {text}"))], 1);
        (request.plain, request.context) = (plain, request.context.filter(|_| !plain));
        match llm.send(&mut request, llm.tokens.count(text)).await {
            Err(Error::Overflow { .. }) => Ok(None),
            reply => Ok(reply?.finish.tokens.prompt.map(f64::from)),
        }
    };
    // Without a tokenize route every token is prefill, so the samples are short.
    let scale = if has_tokenizer { 6 } else { 1 };
    let sample =
        |name, lines: usize| corpus::text(name).lines().take(lines * scale).collect::<Vec<_>>().join(" ");
    let samples =
        [sample("filler.txt", 8), sample("logs/web.tsv", 4).replace('\t', " "), sample("filler-zh.txt", 3)];
    let Some(template) = count("").await? else { return Ok(None) };
    let mut measured = Vec::new();
    for text in &samples {
        let Some(tokens) = count(text).await? else { return Ok(None) };
        measured.push((Mix::of(text), tokens - template));
    }
    Ok(solve([measured[0], measured[1], measured[2]]))
}

/// Prose and log lines give two equations for the cost of a letter and of a symbol; Chinese gives the third.
fn solve(
    [(prose, prose_tokens), (log, log_tokens), (chinese, chinese_tokens)]: [(Mix, f64); 3],
) -> Option<CharsPerToken> {
    let ascii = |mix: Mix| (mix.english as f64, mix.symbols as f64);
    let ((a, b), (c, d), (e, f)) = (ascii(prose), ascii(log), ascii(chinese));
    let symbol = ((a * log_tokens - c * prose_tokens) / (a * d - b * c)).clamp(0.1, 2.0);
    let letter = (prose_tokens - b * symbol) / a;
    let character = (chinese_tokens - e * letter - f * symbol) / chinese.chinese as f64;
    let per_token = |cost: f64| (100.0 / cost).round() / 100.0;
    (letter > 0.0 && character > 0.0).then(|| CharsPerToken {
        english: per_token(letter),
        chinese: per_token(character),
        symbols: per_token(symbol),
    })
}
