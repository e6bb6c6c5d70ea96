//! The memory that a model needs beside its weights, worked out from GGUF metadata.

use serde_json::Value;

use super::memory::MIB;
use crate::store::config::launch::CacheType;

/// Tokens that llama.cpp computes at once.
const BATCH: u64 = 512;
/// The server itself: code, tokenizer, threads.
const SERVER_BYTES: u64 = 64 * MIB;
const MAX_LAYERS: u64 = 4096;

/// The dimensions of a model that decide its memory use.
#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    /// Values cached for each token, summed over the layers that attend to the whole context.
    full_values: u64,
    /// The same for the layers that attend to the last `sliding_window` tokens only.
    sliding_values: u64,
    sliding_window: u64,
    embedding: u64,
    feed_forward: u64,
}

impl Shape {
    /// Reads keys such as `llama.block_count` from a GGUF header or from Ollama's `model_info`.
    /// `None` if they don't describe an attention model.
    pub fn from_metadata<'a>(lookup: impl Fn(&str) -> Option<&'a Value>) -> Option<Self> {
        let architecture = lookup("general.architecture")?.as_str()?;
        let get = |key: &str| lookup(&format!("{architecture}.{key}"));
        let number = |key: &str| get(key)?.as_u64();
        // Hybrid models give some keys as one number for each layer.
        let of_layer = |key: &str, layer: u64| match get(key)? {
            Value::Array(layers) => layers.get(layer as usize)?.as_u64(),
            shared => shared.as_u64(),
        };

        let layers = number("block_count").filter(|layers| (1..=MAX_LAYERS).contains(layers))?;
        let embedding = number("embedding_length")?;
        let sliding_window = number("attention.sliding_window").unwrap_or(0);
        let slides = |layer: u64| match get("attention.sliding_window_pattern") {
            _ if sliding_window == 0 => false,
            Some(Value::Array(pattern)) => pattern.get(layer as usize) == Some(&Value::Bool(true)),
            period => {
                let period = period.and_then(Value::as_u64).unwrap_or(built_in_period(architecture));
                !(layer + 1).is_multiple_of(period.max(1))
            }
        };
        let attention_interval = number("full_attention_interval").unwrap_or(1).max(1);
        let with_own_cache = layers.saturating_sub(number("attention.shared_kv_layers").unwrap_or(0));

        let (mut full_values, mut sliding_values) = (0u64, 0u64);
        for layer in (0..with_own_cache).filter(|layer| (layer + 1).is_multiple_of(attention_interval)) {
            let heads = of_layer("attention.head_count", layer)?;
            let head_length = |key: &str| {
                let own = number(&format!("{key}_swa")).filter(|_| slides(layer));
                own.or(number(key)).or(embedding.checked_div(heads)).unwrap_or(0)
            };
            let values = head_length("attention.key_length")
                .saturating_add(head_length("attention.value_length"))
                .saturating_mul(of_layer("attention.head_count_kv", layer).unwrap_or(heads));
            let sum = if slides(layer) { &mut sliding_values } else { &mut full_values };
            *sum = sum.saturating_add(values);
        }
        let feed_forward = of_layer("feed_forward_length", 0).unwrap_or(embedding.saturating_mul(4));
        Some(Self { full_values, sliding_values, sliding_window, embedding, feed_forward })
    }

    /// The KV cache for one conversation of `context` tokens.
    pub fn kv_cache_bytes(&self, context: u64, cache: CacheType) -> u64 {
        let sliding_tokens = context.min(self.sliding_window.saturating_add(BATCH));
        let values = (self.full_values.saturating_mul(context))
            .saturating_add(self.sliding_values.saturating_mul(sliding_tokens));
        let bytes_per_32_values = match cache {
            CacheType::F16 => 64,
            CacheType::Q8_0 => 34,
            CacheType::Q4_0 => 18,
        };
        (values / 32).saturating_mul(bytes_per_32_values)
    }

    /// The server, plus one batch of 32-bit activations and its attention mask.
    pub fn working_bytes(&self, context: u64) -> u64 {
        let per_token = (self.feed_forward.saturating_mul(3))
            .saturating_add(self.embedding.saturating_mul(4))
            .saturating_add(context);
        per_token.saturating_mul(BATCH * 4).saturating_add(SERVER_BYTES)
    }
}

/// Every n-th layer attends to the whole context. These families keep n in code, not in their files.
fn built_in_period(architecture: &str) -> u64 {
    match architecture {
        "gemma2" | "gpt-oss" | "gptoss" => 2,
        "cohere2" => 4,
        "gemma3" => 6,
        _ => 1,
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;

    pub fn shape(architecture: &str, keys: Value) -> Option<Shape> {
        let name = json!(architecture);
        Shape::from_metadata(|key| match key {
            "general.architecture" => Some(&name),
            _ => keys.get(key.strip_prefix(architecture)?.strip_prefix('.')?),
        })
    }

    /// llama-server logs `size = 180.00 MiB (8192 cells, 30 layers)` for this model.
    pub fn smol_135m() -> Shape {
        let keys = json!({"block_count": 30, "embedding_length": 576, "feed_forward_length": 1536,
            "attention.head_count": 9, "attention.head_count_kv": 3});
        shape("llama", keys).unwrap()
    }

    #[test]
    fn grouped_attention_matches_the_servers_own_figure() {
        assert_eq!(smol_135m().kv_cache_bytes(8192, CacheType::F16), 180 * MIB);
        assert_eq!(smol_135m().kv_cache_bytes(8192, CacheType::Q8_0), 180 * MIB * 17 / 32);
    }

    #[test]
    fn sliding_layers_stop_growing_at_their_window() {
        let keys = json!({"block_count": 6, "embedding_length": 512, "attention.head_count": 4,
            "attention.head_count_kv": 1, "attention.sliding_window": 512});
        let bytes_per_token = 2 * 128 * 2;
        let bytes = shape("gemma3", keys).unwrap().kv_cache_bytes(32768, CacheType::F16);
        assert_eq!(bytes, bytes_per_token * (32768 + 5 * 1024));
    }

    #[test]
    fn recurrent_layers_cache_nothing() {
        let listed = json!({"block_count": 4, "embedding_length": 512, "attention.head_count": 4,
            "attention.head_count_kv": [0, 0, 0, 2]});
        let by_interval = json!({"block_count": 4, "embedding_length": 512, "attention.head_count": 4,
            "attention.head_count_kv": 2, "full_attention_interval": 4});
        for keys in [listed, by_interval] {
            assert_eq!(shape("hybrid", keys).unwrap().kv_cache_bytes(100, CacheType::F16), 100 * 2 * 256 * 2);
        }
    }

    #[test]
    fn missing_or_absurd_dimensions_give_no_small_figure() {
        assert_eq!(shape("llama", json!({"block_count": 30})), None);
        let huge = json!({"block_count": 2, "embedding_length": u64::MAX, "attention.head_count": 1});
        assert_eq!(shape("llama", huge).unwrap().kv_cache_bytes(4096, CacheType::F16), u64::MAX);
    }
}
