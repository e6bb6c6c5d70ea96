//! The metadata at the start of a GGUF file. No length in the file is trusted, and no tensor is read.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Take};
use std::path::Path;

use serde_json::{Map, Value};

use super::memory::MIB;

/// The largest vocabularies take about 15 MiB.
const MAX_HEADER_BYTES: u64 = 256 * MIB;
const MAX_KEYS: u64 = 4096;
const MAX_NESTING: u8 = 4;
/// Longer strings and arrays, and all arrays of strings or of arrays, are passed over and read as null.
const MAX_KEPT_LENGTH: u64 = 1024;
/// Values kept over the whole header, which bounds its memory.
const MAX_KEPT_VALUES: u64 = 32768;

const STRING: u32 = 8;
const ARRAY: u32 = 9;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a GGUF file")]
    NotGguf,
    #[error("GGUF version {0} is not supported, only little-endian 2 and 3")]
    Version(u32),
    #[error("the GGUF header is damaged ({0}); download the file again")]
    Damaged(&'static str),
    #[error(transparent)]
    Io(io::Error),
}

const UNKNOWN_TYPE: Error = Error::Damaged("a value has an unknown type");
const CUT_SHORT: Error = Error::Damaged("it is cut short, or longer than 256 MiB");

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { CUT_SHORT } else { Self::Io(error) }
    }
}

/// Keys such as `general.architecture`, in the form of Ollama's `model_info`.
pub type Metadata = Map<String, Value>;

pub fn read(path: &Path) -> Result<Metadata, Error> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    parse(BufReader::with_capacity(1 << 16, file), length)
}

fn parse(source: impl BufRead, length: u64) -> Result<Metadata, Error> {
    let mut header = Header { source: source.take(length.min(MAX_HEADER_BYTES)), kept: 0 };
    if length < 4 || &header.bytes()? != b"GGUF" {
        return Err(Error::NotGguf);
    }
    let version = header.u32()?;
    if !(2..=3).contains(&version) {
        return Err(Error::Version(version));
    }
    let (_tensors, keys) = (header.u64()?, header.u64()?);
    if keys > MAX_KEYS {
        return Err(Error::Damaged("it has more than 4096 keys"));
    }
    (0..keys)
        .map(|_| {
            let key = header.string()?.ok_or(Error::Damaged("a key is longer than 1024 bytes"))?;
            let kind = header.u32()?;
            Ok((key, header.value(kind)?))
        })
        .collect()
}

struct Header<R> {
    source: Take<R>,
    kept: u64,
}

impl<R: BufRead> Header<R> {
    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes).map(|()| bytes)
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    /// Every item takes at least a byte, so a count above the bytes left is false.
    fn count(&mut self) -> Result<u64, Error> {
        Some(self.u64()?).filter(|count| *count <= self.source.limit()).ok_or(CUT_SHORT)
    }

    fn string(&mut self) -> Result<Option<String>, Error> {
        let length = self.count()?;
        if length > MAX_KEPT_LENGTH {
            return self.skip_bytes(length).map(|()| None);
        }
        let mut bytes = vec![0; length as usize];
        self.source.read_exact(&mut bytes)?;
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn value(&mut self, kind: u32) -> Result<Value, Error> {
        self.kept += 1;
        if self.kept > MAX_KEPT_VALUES {
            return Err(Error::Damaged("it has too many values"));
        }
        Ok(match kind {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => f32::from_le_bytes(self.bytes()?).into(),
            7 => (self.bytes()? != [0]).into(),
            STRING => self.string()?.into(),
            ARRAY => self.array()?,
            10 => self.u64()?.into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => f64::from_le_bytes(self.bytes()?).into(),
            _ => return Err(UNKNOWN_TYPE),
        })
    }

    fn array(&mut self) -> Result<Value, Error> {
        let (kind, count) = (self.u32()?, self.count()?);
        if count > MAX_KEPT_LENGTH || matches!(kind, STRING | ARRAY) {
            return self.skip_items(kind, count, 1).map(|()| Value::Null);
        }
        (0..count).map(|_| self.value(kind)).collect()
    }

    fn skip_items(&mut self, kind: u32, count: u64, depth: u8) -> Result<(), Error> {
        match kind {
            0 | 1 | 7 => self.skip_bytes(count),
            2 | 3 => self.skip_bytes(2 * count),
            4..=6 => self.skip_bytes(4 * count),
            10..=12 => self.skip_bytes(8 * count),
            STRING => self.skip_strings(count),
            ARRAY if depth == MAX_NESTING => Err(Error::Damaged("its arrays are nested more than 4 deep")),
            ARRAY => (0..count).try_for_each(|_| {
                let (kind, count) = (self.u32()?, self.count()?);
                self.skip_items(kind, count, depth + 1)
            }),
            _ => Err(UNKNOWN_TYPE),
        }
    }

    /// A vocabulary is nearly all of a header, so its strings are passed over in the buffer.
    fn skip_strings(&mut self, mut count: u64) -> Result<(), Error> {
        while count > 0 {
            let length = self.count()?;
            self.skip_bytes(length)?;
            count -= 1;
            let buffered = self.source.fill_buf()?;
            let mut rest = buffered;
            while count > 0
                && let Some((length, text)) = rest.split_first_chunk()
                && let Some(after) =
                    usize::try_from(u64::from_le_bytes(*length)).ok().and_then(|n| text.get(n..))
            {
                (rest, count) = (after, count - 1);
            }
            let passed = buffered.len() - rest.len();
            self.source.consume(passed);
        }
        Ok(())
    }

    fn skip_bytes(&mut self, mut length: u64) -> Result<(), Error> {
        while length > 0 {
            let step = length.min(self.source.fill_buf()?.len() as u64);
            if step == 0 {
                return Err(CUT_SHORT);
            }
            self.source.consume(step as usize);
            length -= step;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn string(text: &str) -> Vec<u8> {
        [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
    }

    fn encode(value: &Value) -> (u32, Vec<u8>) {
        match value {
            Value::Bool(flag) => (7, vec![u8::from(*flag)]),
            Value::String(text) => (8, string(text)),
            Value::Array(items) => {
                let kind = items.first().map_or(0, |item| encode(item).0);
                let mut bytes = [&kind.to_le_bytes()[..], &(items.len() as u64).to_le_bytes()].concat();
                bytes.extend(items.iter().flat_map(|item| encode(item).1));
                (9, bytes)
            }
            number => (10, number.as_u64().unwrap().to_le_bytes().to_vec()),
        }
    }

    fn file(metadata: &Value) -> Vec<u8> {
        let keys = metadata.as_object().unwrap();
        let mut bytes = [&b"GGUF\x03\0\0\0"[..], &[0; 8], &(keys.len() as u64).to_le_bytes()].concat();
        for (key, value) in keys {
            let (kind, body) = encode(value);
            bytes.extend([string(key), kind.to_le_bytes().to_vec(), body].concat());
        }
        bytes
    }

    fn parsed(bytes: &[u8]) -> Result<Value, Error> {
        parse(BufReader::with_capacity(37, bytes), bytes.len() as u64).map(Value::Object)
    }

    fn metadata() -> impl Strategy<Value = Value> {
        let value = prop_oneof![
            any::<u64>().prop_map(Value::from),
            any::<bool>().prop_map(Value::from),
            ".{0,20}".prop_map(Value::from),
            prop::collection::vec(any::<u64>(), 0..5).prop_map(Value::from),
            prop::collection::vec(".{0,5}", 0..5).prop_map(Value::from),
            prop::collection::vec(prop::collection::vec(any::<u64>(), 0..3), 0..3).prop_map(Value::from),
        ];
        prop::collection::btree_map("[a-z._]{1,12}", value, 1..8).prop_map(Value::from_iter)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn reads_what_was_written_and_no_part_of_it(metadata in metadata(), cut: prop::sample::Index) {
            let bytes = file(&metadata);
            let mut kept = metadata.clone();
            let passed_over = |value: &&mut Value| value[0].is_string() || value[0].is_array();
            kept.as_object_mut().unwrap().values_mut().filter(passed_over).for_each(|value| *value = Value::Null);
            prop_assert_eq!(parsed(&bytes).unwrap(), kept);
            prop_assert!(parsed(&bytes[..cut.index(bytes.len())]).is_err());
        }

        #[test]
        fn damage_is_reported_as_damage(metadata in metadata(), at: prop::sample::Index, lie: u64) {
            let mut bytes = file(&metadata);
            let at = at.index(bytes.len() - 8);
            bytes[at..at + 8].copy_from_slice(&lie.to_le_bytes());
            prop_assert!(!matches!(parsed(&bytes), Err(Error::Io(_))));
        }
    }

    #[test]
    fn passes_over_vocabularies_and_templates() {
        let bytes = file(&json!({"tokens": vec!["字"; 50_000], "template": "x".repeat(9000), "after": 1}));
        assert_eq!(parsed(&bytes).unwrap(), json!({"tokens": null, "template": null, "after": 1}));
    }

    #[test]
    fn names_what_is_wrong() {
        let mut endless = file(&json!({"a": [1]}));
        let count = endless.len() - 16;
        endless[count..count + 8].fill(0xff);
        for (bytes, cause) in [
            (endless, "cut short"),
            (file(&json!({"a": [[[[[1]]]]]})), "nested"),
            (file(&(0..40).map(|key| (key.to_string(), vec![true; 1000])).collect()), "too many values"),
            (b"<!DOCTYPE html>".to_vec(), "not a GGUF"),
            (b"GGUF\x01\0\0\0".to_vec(), "version 1"),
        ] {
            assert!(parsed(&bytes).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
