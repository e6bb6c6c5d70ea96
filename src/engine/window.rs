//! The window that the engine works at.

use crate::backend::{Backend, Error, Kind, ModelFacts, Result};
use crate::launch::fit::{Grade, Load};
use crate::launch::footprint::Shape;
use crate::launch::memory::Memory;
use crate::store::config::launch::CacheType;

/// Largest first. Past 32768, prefill is too slow on most local machines to be worth the memory.
const STEPS: [u32; 6] = [32768, 24576, 16384, 12288, 8192, 6144];
/// For a server that doesn't tell its window and has no profile.
pub const CAUTIOUS: u32 = 4096;

/// The model's facts as a plain OpenAI client meets it, so that `loaded_context` is the window in force.
/// Loads the model where nothing else tells.
pub async fn as_served(backend: &Backend, model: &ModelFacts) -> Result<ModelFacts> {
    match backend.kind() {
        _ if model.remote => Ok(model.clone()),
        // Whoever called Ollama last chose the loaded window, so only a plain load shows the server's own.
        Kind::Ollama => backend.load(&model.id, None).await,
        Kind::Lmstudio | Kind::Llamacpp if model.loaded_context.is_none() => {
            backend.load(&model.id, None).await
        }
        _ => Ok(model.clone()),
    }
}

/// Loads an Ollama model at the largest step that it has, that fits memory and that keeps on the GPU as much
/// as is there now. `served` comes from `as_served`. Other backends stay as they are.
pub async fn widen(backend: &Backend, served: &ModelFacts) -> Result<ModelFacts> {
    if backend.kind() != Kind::Ollama || served.remote {
        return Ok(served.clone());
    }
    let in_force = served.loaded_context.unwrap_or(CAUTIOUS);
    let native = served.native_context.unwrap_or(in_force);
    let mut sizes = STEPS.map(|step| step.min(native)).to_vec();
    sizes.dedup();
    sizes.retain(|&size| size > in_force);
    if backend.endpoint().is_loopback() {
        retain_fitting(&mut sizes, served, in_force);
    }
    for size in sizes {
        match backend.load(&served.id, Some(size)).await {
            Ok(loaded) if loaded.gpu_share.unwrap_or(0.0) >= served.gpu_share.unwrap_or(0.0) - 0.005 => {
                return Ok(ModelFacts { loaded_context: loaded.loaded_context.or(Some(size)), ..loaded });
            }
            // Ollama refuses a load that needs more memory than there is.
            Ok(_) | Err(Error::Server { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    backend.load(&served.id, Some(in_force)).await
}

/// A load that swaps can freeze the desktop, so it is ruled out by arithmetic and never tried.
fn retain_fitting(sizes: &mut Vec<u32>, served: &ModelFacts, in_force: u32) {
    let Some(shape) = Shape::from_metadata(|key| served.metadata.get(key)) else { return };
    let memory = Memory::read();
    // The weights and the cache of the window in force are in memory already.
    let more = Load { weights_bytes: 0, shape: Some(&shape), native_context: None, cache: CacheType::F16 };
    sizes.retain(|&size| more.fit_at(size - in_force, &memory).grade != Grade::Risky);
}
