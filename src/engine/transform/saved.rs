//! A document's text and the way in which it was saved, so that the result is saved the same way.

use std::io::Read;

use anyhow::Result;
use encoding_rs::{Encoding, GB18030, GBK, UTF_8, UTF_16BE, UTF_16LE};
use regex::bytes::regex;

use super::document::Format;
use crate::store::{hinted, text};

/// A 200-page manual is about half a mebibyte.
pub(super) const MAX_DOCUMENT_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Saved {
    encoding: &'static Encoding,
    has_bom: bool,
    format: Format,
}

pub(super) fn too_large(name: &str) -> anyhow::Error {
    hinted(format!("{name} is larger than {} MiB", MAX_DOCUMENT_BYTES >> 20), "split it into smaller files")
}

impl Saved {
    /// Refuses what could not be written back as it was.
    pub fn read(name: &str, source: impl Read, format: Format) -> Result<(String, Self)> {
        let mut bytes = Vec::new();
        if source.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_DOCUMENT_BYTES {
            return Err(too_large(name));
        }
        // A page in plain ASCII is in the encoding that it declares.
        let declared =
            (format == Format::Html && bytes.is_ascii()).then(|| declared_encoding(&bytes)).flatten();
        let (text, encoding, malformed) = declared.unwrap_or_else(|| text::guess(&bytes)).decode(&bytes);
        if malformed || text.contains('\0') {
            let line = 1 + text.split(['\0', '\u{fffd}']).next().unwrap_or_default().matches('\n').count();
            let message = format!("{name} has bytes that are not text on line {line}");
            return Err(hinted(message, "if it is a text file, save it as UTF-8"));
        }
        // GBK's decoder also reads GB18030, and its encoder does not write it.
        let encoding = if encoding == GBK && GBK.encode(&text).2 { GB18030 } else { encoding };
        Ok((text.into_owned(), Self { encoding, has_bom: Encoding::for_bom(&bytes).is_some(), format }))
    }

    /// The bytes, and a note if the source's encoding can't hold the text.
    pub fn encode(self, text: &str) -> (Vec<u8>, Option<String>) {
        let marked = if self.has_bom { format!("\u{feff}{text}") } else { text.into() };
        if self.encoding == UTF_16LE || self.encoding == UTF_16BE {
            let bytes = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return (marked.encode_utf16().flat_map(bytes).collect(), None);
        }
        // What the encoding lacks comes out as `&#233;`, which only a page should have.
        let (bytes, _, lacks_characters) = self.encoding.encode(&marked);
        if lacks_characters && self.format != Format::Html {
            let note = format!(
                "saved as {}, since {} lacks some of the characters",
                UTF_8.name(),
                self.encoding.name()
            );
            return (text.into(), Some(note));
        }
        (bytes.into_owned(), None)
    }
}

fn declared_encoding(page: &[u8]) -> Option<&'static Encoding> {
    let charset = regex!(r#"(?i-u)<meta[^>]*charset\s*=\s*["']?([\w-]+)"#);
    Encoding::for_label_no_replacement(&charset.captures(page)?[1]).map(Encoding::output_encoding)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved_like(bytes: &[u8], format: Format, text: &str) -> Vec<u8> {
        Saved::read("a", bytes, format).unwrap().1.encode(text).0
    }

    #[test]
    fn a_page_stays_true_to_the_encoding_that_it_declares() {
        assert_eq!(saved_like(b"<meta charset=iso-8859-1>", Format::Html, "é中"), b"\xe9&#20013;");
        assert_eq!(saved_like(b"<meta charset='utf-8'>", Format::Html, "é中"), "é中".as_bytes());
    }

    #[test]
    fn other_text_moves_to_utf8_only_when_it_must() {
        let gbk = GBK.encode("这是一个中文的句子。").0;
        assert_eq!(saved_like(&gbk, Format::Markdown, "中文"), b"\xd6\xd0\xce\xc4");
        assert_eq!(saved_like(&gbk, Format::Markdown, "한국어"), "한국어".as_bytes());
        let text = "这是一个中文的句子，后面有一个表情。😀";
        let gb18030 = GB18030.encode(text).0;
        assert_eq!(saved_like(&gb18030, Format::Markdown, text), *gb18030);
    }

    #[test]
    fn bytes_that_would_be_lost_are_refused_by_line() {
        let error = Saved::read("a.md", &b"\xef\xbb\xbfone\ntwo \xff"[..], Format::Markdown).unwrap_err();
        assert_eq!(error.to_string(), "a.md has bytes that are not text on line 2");
    }
}
