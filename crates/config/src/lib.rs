//! `allot.toml`, the units that users write, and where allot keeps its state.
//! Internal: no stable interface.

pub mod figure;
mod file;
pub mod hadoop;
mod home;
mod places;
mod pool;
mod settings;
pub mod text;
pub mod units;
pub mod write;
mod yarn;

pub use file::{ConfigError, ConfigFile};
pub use home::{Home, HomeError, SYSTEM_FOLDER, host_name, xdg_folder};
pub use places::Places;
pub use pool::{KubernetesPool, Manager, PoolConfig, Shape, SlurmPool, YarnPool};
pub use settings::{
    BuiltIn, Config, DeviceConfig, Enforcement, Fencing, History, Hook, IsolationConfig,
    NodeConfig, PluginConfig, PluginKind, ServerConfig, Supply, VisibleAs, WebConfig,
};
pub use yarn::YarnConfig;

/// FNV-1a. Unlike the standard hasher it never changes, so it can name folders.
fn digest(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

/// Of `allot.toml`. A test holds its keys to those that are read.
pub const SCHEMA: &str = include_str!("../allot.schema.json");
