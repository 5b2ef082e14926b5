//! All that a server finds out about its machine before it touches its state.

use allot_agent::{Outfit, OutfitError};
use allot_config::{Config, ConfigFile, Home};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Foreground,
    /// Started by a command that needed it.
    Background,
    /// As `Background`, and it exits when idle.
    Trial,
}

/// Who can use a server. All but the first need root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Private,
    /// Every user who names its state folder.
    Shared,
    /// Every user, with no setting.
    System,
}

#[derive(Debug)]
pub struct Options {
    pub home: Home,
    pub config: Option<ConfigFile>,
    /// A value of `CUDA_VISIBLE_DEVICES` that narrows the GPUs.
    pub visible: Option<String>,
    pub outfit: Outfit,
    pub mode: Mode,
    pub reach: Reach,
    /// Take over a store that another host used.
    pub rehost: bool,
}

impl Options {
    pub fn discover(
        home: Home,
        config: Option<ConfigFile>,
        visible: Option<String>,
        mode: Mode,
        reach: Reach,
    ) -> Result<Self, OutfitError> {
        let node = config.as_ref().map_or(Config::default().node, |file| file.config.node.clone());
        let outfit = Outfit::discover(&node, visible.as_deref(), reach != Reach::Private)?;
        Ok(Self { home, config, visible, outfit, mode, reach, rehost: false })
    }
}
