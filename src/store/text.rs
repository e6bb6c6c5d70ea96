//! Bytes to text, for every file that a person may have saved.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use anyhow::Result;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::hinted;

const GUESS_FROM_BYTES: u64 = 64 << 10;
const LARGEST_SMALL_FILE: u64 = 64 << 20;

/// The likeliest encoding of a text that starts with `head`. A BOM overrides it when decoding.
pub fn guess(head: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(head, false);
    detector.guess(None, Utf8Detection::Allow)
}

/// Whether the lines of `text` end with CR alone.
pub fn has_bare_cr(text: &str) -> bool {
    text.contains('\r') && !text.contains('\n')
}

/// UTF-8 without a BOM, from whatever `source` was saved as.
pub fn decode(mut source: impl Read) -> io::Result<impl Read> {
    let mut head = Vec::new();
    source.by_ref().take(GUESS_FROM_BYTES).read_to_end(&mut head)?;
    let encoding = Some(guess(&head));
    let whole = Cursor::new(head).chain(source);
    Ok(DecodeReaderBytesBuilder::new().encoding(encoding).bom_override(true).strip_bom(true).build(whole))
}

/// A whole file of at most 64 MiB.
pub fn read(path: &Path) -> Result<String> {
    read_if_present(path)?
        .ok_or_else(|| hinted(format!("{} does not exist", path.display()), "check the path"))
}

pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    let mut text = String::new();
    let read = File::open(path)
        .and_then(|file| decode(file)?.take(LARGEST_SMALL_FILE + 1).read_to_string(&mut text));
    match read {
        Ok(size) if size as u64 > LARGEST_SMALL_FILE => Err(hinted(
            format!("{} is larger than 64 MiB", path.display()),
            "check that it is the right file",
        )),
        Ok(_) => Ok(Some(text)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(hinted(
            format!("can't read {}: {error}", path.display()),
            "check that it is a file and that you may read it",
        )),
    }
}
