//! Delegation: a local model reads bulk material, and returns little. The model only judges; code finds, counts and
//! cites, and checks each answer against the source.
//!
//! [`run`] does a whole job on files. The five kinds also work on material in memory, which is how the calibration
//! measures them: [`classify_lines`] (and [`label_chunk`], its one request), [`answer`], [`extract`], [`summarize`]
//! and [`search_code`].

mod chunked;
mod classify;
mod code;
mod code_tools;
mod collect;
mod extract;
mod freeform;
mod gist;
mod grounding;
mod images;
mod job;
mod journal;
mod label;
mod material;
mod merging;
mod naming;
mod outcome;
mod passages;
mod perform;
mod prompt;
mod qa;
mod rows;
mod run;
mod shorten;
mod summary;
mod table;
mod words;
mod worker;

pub use chunked::Gathered;
pub use classify::{Bite, Classification, classify_lines};
pub use code::{Finding, Search, search_code};
pub use extract::{Record, extract};
pub use gist::gist;
pub use job::{Collect, Job, Kind, MAX_HELD_CHARS};
pub use label::{Choice, label_chunk};
pub use material::{Line, Material};
pub use outcome::{Body, Classified, Ledger, Outcome};
pub(super) use prompt::{Prompt, Reply, list_of, object, text_up_to};
pub use qa::{Answer, Verdict, answer};
pub use rows::{Row, RowKind, RowPattern};
pub use run::{Setting, run};
pub use shorten::shorten;
pub use summary::{Point, summarize};
pub use table::{Table, TableRow, table};
pub use words::clip;
pub use worker::{OnProgress, Progress, Worker};

use crate::backend::Error;
