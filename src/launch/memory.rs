//! The memory of this machine. What the system does not report is `None`.

use serde::Serialize;
use sysinfo::{Gpus, System};

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    pub ram_total_bytes: Option<u64>,
    /// Includes the caches that the system would give up.
    pub ram_free_bytes: Option<u64>,
    /// Largest first.
    pub gpus: Vec<Gpu>,
}

/// A GPU that shares the RAM, as on Apple silicon, has no figures of its own.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Gpu {
    pub name: Option<String>,
    pub total_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
}

impl Memory {
    pub fn read() -> Self {
        let (ram_total_bytes, ram_free_bytes) = read_ram().unzip();
        Self { ram_total_bytes, ram_free_bytes, gpus: read_gpus() }
    }

    /// The sum over the GPUs that report it.
    pub fn gpu_free_bytes(&self) -> Option<u64> {
        self.gpus.iter().filter_map(|gpu| gpu.free_bytes).reduce(u64::saturating_add)
    }
}

fn read_ram() -> Option<(u64, u64)> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let (total, free) = (system.total_memory(), system.available_memory());
    match system.cgroup_limits() {
        Some(container) if container.total_memory < total => {
            Some((container.total_memory, free.min(container.total_memory.saturating_sub(container.rss))))
        }
        _ => (total > 0).then_some((total, free)),
    }
}

fn read_gpus() -> Vec<Gpu> {
    let Ok(found) = Gpus::new_with_refreshed_list() else { return Vec::new() };
    let mut gpus: Vec<Gpu> = found
        .iter()
        .map(|gpu| Gpu {
            name: gpu.model().or(gpu.vendor()).map(str::to_owned),
            total_bytes: gpu.total_memory(),
            free_bytes: gpu.total_memory().zip(gpu.used_memory()).map(|(all, used)| all.saturating_sub(used)),
        })
        .collect();
    gpus.sort_by_key(|gpu| std::cmp::Reverse(gpu.total_bytes));
    gpus
}

/// A size as people read it: `138 MiB`, `4.6 GiB`.
pub fn show_bytes(bytes: u64) -> String {
    if bytes < GIB {
        format!("{} MiB", bytes.div_ceil(MIB))
    } else {
        format!("{:.1} GiB", bytes as f64 / GIB as f64)
    }
}
