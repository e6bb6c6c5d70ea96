//! Whether a model fits the free memory, and with how much context.

use serde::Serialize;

use super::footprint::Shape;
use super::memory::{GIB, Memory, show_bytes};
use crate::store::config::launch::CacheType;

/// Below this an agent's first request leaves no room to work.
const SMALLEST_CONTEXT: u32 = 4096;
/// What a model file that names no context is offered at most.
const LARGEST_UNNAMED_CONTEXT: u32 = 32768;
/// Kept free on a GPU for its driver and compute buffers, as llama.cpp does.
const GPU_RESERVE: u64 = GIB;
const WARN_SHARE: f64 = 0.5;
const RISKY_SHARE: f64 = 0.8;

/// By the share of the free RAM that the model takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// Up to 50%.
    Ok,
    /// Up to 80%.
    Warn,
    /// Over 80%: the desktop may freeze.
    Risky,
    /// The free memory or the model's dimensions are not known.
    Unknown,
}

impl Grade {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warn => "warn",
            Self::Risky => "risky",
            Self::Unknown => "unknown",
        }
    }
}

/// What is to be loaded.
#[derive(Debug, Clone, Copy)]
pub struct Load<'a> {
    pub weights_bytes: u64,
    pub shape: Option<&'a Shape>,
    pub native_context: Option<u32>,
    pub cache: CacheType,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fit {
    pub grade: Grade,
    pub context: u32,
    pub weights_bytes: u64,
    pub kv_cache_bytes: Option<u64>,
    /// Weights, KV cache and working memory; the weights alone if the rest is not known.
    pub needed_bytes: u64,
    /// The part of that for which the GPUs have room.
    pub gpu_bytes: u64,
    pub ram_free_bytes: Option<u64>,
}

impl Load<'_> {
    pub fn fit_at(&self, context: u32, memory: &Memory) -> Fit {
        let kv_cache_bytes = self.shape.map(|shape| shape.kv_cache_bytes(context.into(), self.cache));
        let needed_bytes = (self.weights_bytes.saturating_add(kv_cache_bytes.unwrap_or(0)))
            .saturating_add(self.shape.map_or(0, |shape| shape.working_bytes(context.into())));
        let gpu_bytes = needed_bytes.min(memory.gpu_free_bytes().unwrap_or(0).saturating_sub(GPU_RESERVE));
        let ram_share = memory.ram_free_bytes.map(|free| (needed_bytes - gpu_bytes) as f64 / free as f64);
        let grade = match ram_share {
            Some(share) if share > RISKY_SHARE => Grade::Risky,
            Some(share) if self.shape.is_some() && share > WARN_SHARE => Grade::Warn,
            Some(_) if self.shape.is_some() => Grade::Ok,
            _ => Grade::Unknown,
        };
        let (weights_bytes, ram_free_bytes) = (self.weights_bytes, memory.ram_free_bytes);
        Fit { grade, context, weights_bytes, kv_cache_bytes, needed_bytes, gpu_bytes, ram_free_bytes }
    }

    /// The largest context that fits, from the native one down by halves. Speed and a responsive desktop
    /// come before size: wholly on the GPU, else graded `ok`, else `warn`, else the smallest.
    pub fn propose(&self, memory: &Memory) -> Fit {
        let largest = self.native_context.unwrap_or(LARGEST_UNNAMED_CONTEXT);
        let smallest = self.fit_at(largest.min(SMALLEST_CONTEXT), memory);
        let fits: Vec<Fit> = std::iter::successors(Some(largest), |context| {
            context
                .checked_next_power_of_two()
                .map(|power| power / 2)
                .filter(|half| *half >= SMALLEST_CONTEXT)
        })
        .map(|context| self.fit_at(context, memory))
        .collect();
        let graded = |grade| fits.iter().filter(move |fit| fit.grade == grade);
        (graded(Grade::Ok).find(|fit| fit.gpu_bytes == fit.needed_bytes))
            .or(graded(Grade::Ok).next())
            .or(graded(Grade::Warn).next())
            .map_or(smallest, Fit::clone)
    }
}

impl Fit {
    /// The RAM that stays free once the model is loaded.
    pub fn spare_ram_bytes(&self) -> Option<u64> {
        Some(self.ram_free_bytes?.saturating_sub(self.needed_bytes - self.gpu_bytes))
    }
}

impl std::fmt::Display for Fit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bound = if self.kv_cache_bytes.is_some() { "about" } else { "at least" };
        write!(f, "needs {bound} {} at a context of {}", show_bytes(self.needed_bytes), self.context)?;
        if self.gpu_bytes > 0 {
            write!(f, ", {} of it on the GPU", show_bytes(self.gpu_bytes))?;
        }
        match self.ram_free_bytes {
            Some(free) => write!(f, "; {} of RAM is free", show_bytes(free)),
            None => write!(f, "; the free RAM is not known"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launch::footprint::tests::smol_135m;
    use crate::launch::memory::Gpu;

    fn machine(ram_gib: Option<u64>, gpu_gib: Option<u64>) -> Memory {
        let gpu = Gpu { name: None, total_bytes: None, free_bytes: gpu_gib.map(|free| free * GIB) };
        Memory { ram_total_bytes: None, ram_free_bytes: ram_gib.map(|free| free * GIB), gpus: vec![gpu] }
    }

    /// 4 GiB of weights, and a cache of 2.8 GiB at the native context.
    fn load(shape: Option<&Shape>) -> Load<'_> {
        Load { weights_bytes: 4 * GIB, shape, native_context: Some(131_072), cache: CacheType::F16 }
    }

    #[test]
    fn the_cache_counts_towards_the_grade() {
        let (shape, memory) = (smol_135m(), machine(Some(8), None));
        assert_eq!(load(Some(&shape)).fit_at(4096, &memory).grade, Grade::Warn);
        assert_eq!(load(Some(&shape)).fit_at(131_072, &memory).grade, Grade::Risky);
    }

    #[test]
    fn proposes_the_largest_context_of_the_best_grade() {
        let shape = smol_135m();
        for (ram, gpu, context, grade) in [
            (Some(32), None, 131_072, Grade::Ok),
            (Some(10), None, 32768, Grade::Ok),
            (Some(8), None, 65536, Grade::Warn),
            (Some(4), None, 4096, Grade::Risky),
            (Some(4), Some(12), 131_072, Grade::Ok),
            (Some(64), Some(6), 32768, Grade::Ok),
            (None, None, 4096, Grade::Unknown),
        ] {
            let fit = load(Some(&shape)).propose(&machine(ram, gpu));
            assert_eq!((fit.context, fit.grade), (context, grade), "RAM {ram:?}, GPU {gpu:?}");
        }
    }

    #[test]
    fn unknown_dimensions_are_never_graded_safe() {
        assert_eq!(load(None).propose(&machine(Some(64), None)).grade, Grade::Unknown);
        assert_eq!(load(None).propose(&machine(Some(4), None)).grade, Grade::Risky);
    }
}
