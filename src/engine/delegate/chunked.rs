//! What extract and summary share: each chunk is asked about, checked, and asked about again if the check fails.

use super::material::{self, Line, Material};
use super::prompt::{Prompt, Reply};
use super::{Error, Worker};

/// A chunk is this many tokens at most, even in a large window, so that one request stays short.
const MAX_CHUNK_TOKENS: usize = 3_000;

/// What some chunks gave.
#[derive(Debug, Clone, PartialEq)]
pub struct Gathered<T> {
    pub items: Vec<T>,
    /// Values or points that the source did not bear out, and that were left out.
    pub rejected: usize,
    /// Lines for which the model gave a usable answer.
    pub lines_covered: u64,
    /// Lines for which it gave none, twice.
    pub lines_failed: u64,
}

impl<T> Gathered<T> {
    fn empty() -> Self {
        Self { items: Vec::new(), rejected: 0, lines_covered: 0, lines_failed: 0 }
    }

    fn add(&mut self, other: Self) {
        self.items.extend(other.items);
        self.rejected += other.rejected;
        self.lines_covered += other.lines_covered;
        self.lines_failed += other.lines_failed;
    }
}

/// One answer after its check.
pub(super) struct Checked<T> {
    pub items: Vec<T>,
    /// What the model wrote that is not in the source.
    pub rejected: Vec<String>,
}

pub(super) trait ChunkTask: Sync {
    type Item: Send;
    const STAGE: &str;

    fn prompt(&self, lines: &[Line]) -> Prompt;
    /// `None` if the reply is not of the form that was asked for.
    fn check(&self, lines: &[Line], reply: &Reply) -> Option<Checked<Self::Item>>;
}

/// Runs `task` on chunks of at most `chunk_lines` lines that leave `reserved` tokens of the window free.
pub(super) async fn gather<T: ChunkTask>(
    worker: &Worker,
    task: &T,
    material: &Material,
    chunk_lines: usize,
    reserved: usize,
) -> Result<Gathered<T::Item>, Error> {
    let lines = material.lines();
    let weight = |line: &Line| worker.tokens(&line.text) + 4;
    let chunks =
        material::paragraph_chunks(lines, chunk_lines, worker.room(reserved).min(MAX_CHUNK_TOKENS), weight);
    worker.expect(lines.iter().map(weight).sum(), chunks.len() * 200);
    let mut asked = Vec::new();
    for (index, &chunk) in chunks.iter().enumerate() {
        asked.push(read(worker, task, chunk, chunks.get(index + 1).map(|next| &next[0])));
    }
    let mut all = Gathered::empty();
    worker.run_all(T::STAGE, asked).await?.into_iter().flatten().for_each(|part| all.add(part));
    Ok(all)
}

/// `next` is the line after the chunk: a huge line counts where its last piece is.
async fn read<T: ChunkTask>(
    worker: &Worker,
    task: &T,
    lines: &[Line],
    next: Option<&Line>,
) -> Result<Gathered<T::Item>, Error> {
    let mut all = Gathered::empty();
    let mut waiting = vec![(lines, next)];
    while let Some((chunk, next)) = waiting.pop() {
        // An answer or a prompt that is too long fits in halves. A model that never stops gets few such tries.
        let may_halve = chunk.len() > 1 && chunk.len() * 8 > lines.len();
        let prompt = task.prompt(chunk);
        let reply = match worker.ask(&prompt).await {
            Err(Error::Overflow { .. }) if may_halve => Reply { is_cut: true, ..Reply::default() },
            reply => reply?,
        };
        let mut checked = task.check(chunk, &reply);
        if checked.is_none() && reply.is_cut && may_halve {
            let (first, second) = chunk.split_at(chunk.len() / 2);
            waiting.extend([(second, next), (first, second.first())]);
            continue;
        }
        let remark = match &checked {
            None => Some("Give only the JSON object, and keep it short.".into()),
            Some(checked) => checked.rejected.first().map(|wrong| {
                format!(
                    "Use only what the text says, written exactly as it is there. It does not have: {wrong}"
                )
            }),
        };
        if let Some(remark) = remark {
            let again = task.check(chunk, &worker.ask(&prompt.corrected(&remark)).await?);
            // Giving up on everything is no correction.
            let merit = |checked: &Checked<_>| {
                (!checked.items.is_empty(), 2 * checked.items.len() as i64 - checked.rejected.len() as i64)
            };
            checked = again.into_iter().chain(checked).max_by_key(merit);
        }
        let continues = next.zip(chunk.last()).is_some_and(|(next, last)| next.shares_place(last));
        let count = material::count_places(chunk) - u64::from(continues);
        all.add(match checked {
            Some(Checked { items, rejected }) => {
                Gathered { items, rejected: rejected.len(), lines_covered: count, lines_failed: 0 }
            }
            None => Gathered { lines_failed: count, ..Gathered::empty() },
        });
    }
    Ok(all)
}
