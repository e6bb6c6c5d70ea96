//! Finds the paragraphs of plain text. Blank lines, indentation, bullets and short lines stay as they are.

use regex::regex;

use super::builder::Builder;
use super::piece::Kind;
use super::width;

/// A line at least this wide was probably broken by an editor, not by its writer.
const WRAPPED_WIDTH: usize = 55;

pub(super) fn segment(out: &mut Builder) {
    let any_lead = regex!(r"^\s*(?:(?:[-*+•>#]+|\d{1,3}[.)])\s+|\d{1,3}、)*");
    let mut start = 0;
    // The end of the line before and the column of its text, if it may go on in this one.
    let mut unfinished: Option<(usize, usize)> = None;
    for whole in out.source.split_inclusive('\n') {
        let line = whole.trim_end();
        let column = any_lead.find(line).map_or(0, |lead| lead.end());
        let (lead, text) = line.split_at(column);
        let goes_on = lead.trim().is_empty() && text.contains(char::is_alphabetic) && !text.contains('\t');
        match unfinished {
            Some((end, before)) if goes_on && column <= before => out.push(end..start + column, Kind::Space),
            _ => out.boundary(),
        }
        let mut at = start + column;
        for (index, field) in text.split(['\t', '\r']).enumerate() {
            if index > 0 {
                out.boundary();
            }
            out.push(at..at + field.len(), Kind::Text);
            at += field.len() + 1;
        }
        let is_wrapped = (WRAPPED_WIDTH..=120).contains(&width(line))
            && !text.contains('\t')
            && !text.ends_with(['.', '!', '?', ':', '。', '！', '？', '：']);
        unfinished = is_wrapped.then_some((start + line.len(), column));
        start += whole.len();
    }
}
