//! Turns an image into text, which a job then treats like any other file.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use base64::Engine;

use super::prompt::Prompt;
use super::{Error, Worker};
use crate::engine::guard::Confinement;
use crate::store::hinted;

const MAX_IMAGE_BYTES: u64 = 20 << 20;
const TEXT_TOKENS: usize = 1_500;

pub fn media_type(path: &Path) -> Option<&'static str> {
    match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "png" => Some("image/png"),
        "jpg" | "jpeg" => Some("image/jpeg"),
        "webp" => Some("image/webp"),
        _ => None,
    }
}

pub async fn transcribe(
    worker: &Worker,
    confinement: &Confinement,
    path: &Path,
    task: &str,
) -> Result<String> {
    let (name, model) = (confinement.display(path), &worker.caller.llm().facts);
    if model.vision == Some(false) {
        return Err(hinted(
            format!("{name} is an image, and `{}` has no vision", model.id),
            "choose a model with vision; `dsh-bench` lists them",
        ));
    }
    let mut bytes = Vec::new();
    confinement.open(path)?.take(MAX_IMAGE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_IMAGE_BYTES {
        return Err(hinted(format!("{name} is over {} MiB", MAX_IMAGE_BYTES >> 20), "scale the image down"));
    }
    let encoded = base64::engine::general_purpose::STANDARD.encode(bytes);
    let prompt = Prompt {
        user: format!(
            "Write out the text in this image exactly. Then describe what else in it matters for this task: {task}"
        ),
        images: vec![format!("data:{};base64,{encoded}", media_type(path).unwrap_or_default())],
        max_tokens: TEXT_TOKENS,
        ..Prompt::default()
    };
    let reply = worker.ask(&prompt).await?;
    if reply.text.is_empty() { Err(Error::EmptyReply.into()) } else { Ok(reply.marked_text()) }
}
