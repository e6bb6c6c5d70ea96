//! One stream of bytes as lines of text, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::LazyLock;

use flate2::read::MultiGzDecoder;
use regex::Regex;

use crate::store::text;

/// The rest of a longer line is passed over, and counted in [`Lines::cut`].
pub const MAX_LINE_BYTES: usize = 8 << 20;
/// The most that one gzip file may unpack to.
const MAX_UNPACKED_BYTES: u64 = 16 << 30;
/// Logs pack about 20 to 1 and one repeated line about 300 to 1; only padding gets near gzip's limit of 1,032.
const MAX_PACKING_RATIO: u64 = 600;
/// The ratio is not held against a file that has unpacked to less than this.
const ALWAYS_UNPACKED_BYTES: u64 = 64 << 20;
/// A file that begins with more NULs is binary.
const MAX_PADDING_BYTES: u64 = 16 << 30;
/// Even a short text may have so many control bytes, and a longer one may have one in a hundred.
const STRAY_BYTES_OF_TEXT: usize = 2;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BLOCK_BYTES: usize = 64 << 10;
const ESCAPE: u8 = 0x1b;

/// Colours, cursor moves, titles and links.
static TERMINAL_CODES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\r\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?")
        .expect("a valid regex")
});

/// Unpacks gzip, decodes, and yields lines without their endings, colour codes and NULs.
pub struct Lines<'a> {
    reader: BufReader<Box<dyn Read + 'a>>,
    binary: bool,
    ending: u8,
    /// Whole lines, of which those before `at` have been yielded.
    block: String,
    at: usize,
    cut: u64,
}

impl<'a> Lines<'a> {
    pub fn new(mut reader: impl Read + 'a) -> io::Result<Self> {
        let magic = head(&mut reader, GZIP_MAGIC.len())?;
        let packed = magic == GZIP_MAGIC;
        let reader = io::Cursor::new(magic).chain(reader);
        let bytes: Box<dyn Read> = if packed {
            Box::new(Unpacked { gzip: MultiGzDecoder::new(reader.take(u64::MAX)), bytes: 0 })
        } else {
            Box::new(reader)
        };
        let mut bytes = BufReader::with_capacity(BLOCK_BYTES, bytes);
        let was_padded = skip_padding(&mut bytes)?;
        let mut text = text::decode(bytes)?;
        let start = head(&mut text, BLOCK_BYTES)?;
        let only_padding = was_padded && start.iter().all(|&byte| byte == 0);
        Ok(Self {
            binary: only_padding || is_binary(&start),
            ending: if start.contains(&b'\r') && !start.contains(&b'\n') { b'\r' } else { b'\n' },
            reader: BufReader::with_capacity(
                BLOCK_BYTES,
                Box::new(WithoutNul(io::Cursor::new(start).chain(text))),
            ),
            block: String::new(),
            at: 0,
            cut: 0,
        })
    }

    pub fn is_binary(&self) -> bool {
        self.binary
    }

    /// How many lines so far were longer than [`MAX_LINE_BYTES`].
    pub fn cut(&self) -> u64 {
        self.cut
    }

    pub fn next_line(&mut self) -> io::Result<Option<&str>> {
        if self.at >= self.block.len() && !self.read_block()? {
            return Ok(None);
        }
        let rest = &self.block[self.at..];
        let length = memchr::memchr(self.ending, rest.as_bytes()).unwrap_or(rest.len());
        self.at += length + 1;
        Ok(Some(rest[..length].trim_end_matches('\r')))
    }

    /// Takes whole lines in bulk, since checking and cleaning them one by one costs as much as folding them.
    fn read_block(&mut self) -> io::Result<bool> {
        let mut bytes = std::mem::take(&mut self.block).into_bytes();
        bytes.clear();
        let buffered = self.reader.fill_buf()?;
        if let Some(last) = memchr::memrchr(self.ending, buffered) {
            bytes.extend_from_slice(&buffered[..=last]);
            self.reader.consume(last + 1);
        } else if (&mut self.reader).take(MAX_LINE_BYTES as u64).read_until(self.ending, &mut bytes)? == 0 {
            return Ok(false);
        } else if bytes.last() != Some(&self.ending) {
            self.cut += u64::from(self.reader.skip_until(self.ending)? > 1);
            bytes.push(self.ending);
        }
        // Only a line that was cut inside a character is not UTF-8.
        let block =
            String::from_utf8(bytes).unwrap_or_else(|cut| String::from_utf8_lossy(cut.as_bytes()).into());
        self.block = without_terminal_codes(block);
        self.at = 0;
        Ok(true)
    }
}

fn head(reader: &mut impl Read, bytes: usize) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    reader.take(bytes as u64).read_to_end(&mut head)?;
    Ok(head)
}

pub fn without_terminal_codes(text: String) -> String {
    match memchr::memchr(ESCAPE, text.as_bytes()) {
        Some(_) => TERMINAL_CODES.replace_all(&text, "").into_owned(),
        None => text,
    }
}

/// Passes over the NULs that a log begins with if it was truncated while its writer kept its offset.
fn skip_padding(bytes: &mut impl BufRead) -> io::Result<bool> {
    let mut skipped = 0;
    while skipped < MAX_PADDING_BYTES {
        let buffered = bytes.fill_buf()?;
        // A test without an early exit is done many bytes at a time.
        let is_all_nul = buffered.iter().fold(0, |seen, byte| seen | byte) == 0;
        let count =
            if is_all_nul { buffered.len() } else { buffered.iter().take_while(|&&byte| byte == 0).count() };
        if count == 0 {
            break;
        }
        bytes.consume(count);
        skipped += count as u64;
    }
    Ok(skipped > 0)
}

/// A run of NULs, as a crash leaves in a log, counts as one stray byte.
fn is_binary(start: &[u8]) -> bool {
    start.contains(&0) && {
        let unpadded = || start.chunk_by(|&a, &b| a == 0 && b == 0).map(|run| run[0]);
        let strays = unpadded().filter(|&byte| byte < 0x08).count();
        strays > STRAY_BYTES_OF_TEXT.max(unpadded().count() / 100)
    }
}

/// Text with its NULs left out, so that a run of them takes no room in a line.
struct WithoutNul<R>(R);

impl<R: Read> Read for WithoutNul<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(buffer)?;
            let Some(first) = memchr::memchr(0, &buffer[..count]) else { return Ok(count) };
            let mut kept = first;
            for at in first..count {
                buffer[kept] = buffer[at];
                kept += usize::from(buffer[at] != 0);
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}

/// A gzip stream that fails once it proves to be a bomb. The `Take` counts the packed bytes.
struct Unpacked<R> {
    gzip: MultiGzDecoder<io::Take<R>>,
    bytes: u64,
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.gzip.read(buffer).map_err(|error| {
            io::Error::new(error.kind(), format!("the gzip data is damaged or cut short ({error})"))
        })?;
        self.bytes += count as u64;
        let packed = u64::MAX - self.gzip.get_ref().limit();
        if self.bytes > (packed * MAX_PACKING_RATIO).clamp(ALWAYS_UNPACKED_BYTES, MAX_UNPACKED_BYTES) {
            return Err(io::Error::other(format!(
                "it unpacks to over {} GiB or over {MAX_PACKING_RATIO} times its size; if it is a real log, unpack it first",
                MAX_UNPACKED_BYTES >> 30
            )));
        }
        Ok(count)
    }
}
