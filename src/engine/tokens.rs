//! Estimating a text's size in a model's tokens, without its tokenizer.

use crate::backend::{ChatRequest, Message};
use crate::store::calibration::CharsPerToken;

/// What a chat template adds around each message, and what one image takes.
const PER_MESSAGE: u32 = 6;
const PER_IMAGE: u32 = 1000;

#[derive(Clone, Copy, Debug)]
pub struct Estimator(pub CharsPerToken);

/// Rates that err on the large side, for a model that was not measured.
impl Default for Estimator {
    fn default() -> Self {
        Self(CharsPerToken { english: 3.8, chinese: 0.6, symbols: 1.2 })
    }
}

/// How many characters of a text fall in each class.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mix {
    pub english: usize,
    pub chinese: usize,
    pub symbols: usize,
}

impl Mix {
    /// English is letters with the punctuation of prose. Every character beyond ASCII counts as Chinese.
    pub fn of(text: &str) -> Self {
        let mut mix = Self::default();
        // Byte-wide sums over short blocks compile to vector code.
        for block in text.as_bytes().chunks(255) {
            let count =
                |test: fn(u8) -> bool| usize::from(block.iter().map(|&b| u8::from(test(b))).sum::<u8>());
            let english =
                count(|byte| byte.is_ascii_alphabetic() | (byte == b' ') | (byte == b'.') | (byte == b','));
            mix.english += english;
            mix.chinese += count(|byte| byte >= 0xC0);
            mix.symbols += count(|byte| byte < 0x80) - english;
        }
        mix
    }
}

impl Estimator {
    /// The same rates for texts that came out `factor` times as long as estimated.
    pub fn scaled(self, factor: f64) -> Self {
        let CharsPerToken { english, chinese, symbols } = self.0;
        Self(CharsPerToken {
            english: english / factor,
            chinese: chinese / factor,
            symbols: symbols / factor,
        })
    }

    pub fn count(&self, text: &str) -> u32 {
        self.size(text).ceil() as u32
    }

    /// Not rounded, for sums over many short texts.
    pub fn size(&self, text: &str) -> f64 {
        let (mix, rate) = (Mix::of(text), self.0);
        let tokens = mix.english as f64 / rate.english + mix.chinese as f64 / rate.chinese;
        tokens + mix.symbols as f64 / rate.symbols
    }

    pub fn message(&self, message: &Message) -> u32 {
        let calls = message.calls.iter().map(|call| 2 * PER_MESSAGE + self.count(&call.arguments));
        let images = PER_IMAGE * message.images.len() as u32;
        PER_MESSAGE
            + self.count(&message.content)
            + self.count(&message.thinking)
            + calls.sum::<u32>()
            + images
    }

    pub fn prompt(&self, request: &ChatRequest) -> u32 {
        let tools = request.tools.as_ref().map_or(0, |tools| self.count(tools.get()));
        tools + request.messages.iter().map(|message| self.message(message)).sum::<u32>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_has_its_own_rate() {
        let estimator = Estimator(CharsPerToken { english: 4.0, chinese: 0.5, symbols: 1.0 });
        assert_eq!(estimator.count(&"disk 磁盘 507: a".repeat(100)), 200 + 400 + 400);
    }
}
