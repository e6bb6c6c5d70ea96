//! A client's JSON on its way to becoming a `Request`.
//!
//! Most of a short request is its tools, the same at every step. Comparing bytes is ten times as fast as parsing
//! them, so a list that was read before is taken out first.

use std::borrow::Cow;
use std::sync::Arc;

use super::request::Request;
use super::tools::Catalog;
use super::{Error, json};

const TOOLS_KEY: &str = r#""tools":"#;
const NO_TOOLS: &str = "[]";

pub struct Body<'a> {
    json: Cow<'a, str>,
    shortcut: Option<Shortcut>,
}

struct Shortcut {
    /// With `NO_TOOLS` at `at`, in place of the catalog's source.
    json: String,
    at: usize,
    catalog: Arc<Catalog>,
}

impl<'a> Body<'a> {
    pub(super) fn new(json: &'a str, known: &[Arc<Catalog>]) -> Self {
        let json = json::mended(json);
        // Copying a longer body costs more than it saves, and all of its values have to be counted.
        let shortcut = (json.len() <= json::MAX_VALUES).then(|| Shortcut::find(&json, known)).flatten();
        Self { json, shortcut }
    }

    pub fn parse(&self) -> Result<Request<'_>, Error> {
        self.shortcut.as_ref().and_then(Shortcut::parse).map_or_else(|| Request::parse(&self.json), Ok)
    }
}

impl Shortcut {
    fn find(json: &str, known: &[Arc<Catalog>]) -> Option<Self> {
        let at = memchr::memmem::find(json.as_bytes(), TOOLS_KEY.as_bytes())? + TOOLS_KEY.len();
        known.iter().find_map(|catalog| {
            let rest = json[at..].trim_start_matches(' ').strip_prefix(catalog.source.get())?;
            Some(Self { json: [&json[..at], NO_TOOLS, rest].concat(), at, catalog: catalog.clone() })
        })
    }

    /// `None` if the list was not the request's own member, or if the request has a fault to be reported.
    fn parse(&self) -> Option<Request<'_>> {
        let request = Request::parse(&self.json).ok()?;
        let is_own = std::ptr::eq(request.tools.as_ref()?.get().as_ptr(), self.json[self.at..].as_ptr());
        is_own.then(|| Request { tools: Some(Cow::Borrowed(&self.catalog.source)), ..request })
    }
}
