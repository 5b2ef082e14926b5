//! The arguments that name devices.

use allot_core::Resource;
use clap::Args;

#[derive(Debug, Args)]
pub(crate) struct Claim {
    /// A kind of device, such as gpu
    pub(crate) resource: Resource,
    /// How many whole devices
    #[arg(value_name = "N")]
    pub(crate) amount: u32,
    /// Hold them for this process in place of the caller
    #[arg(long, value_name = "P", value_parser = clap::value_parser!(i32).range(1..))]
    pub(crate) pid: Option<i32>,
    /// Changes nothing: it prints JSON anyway
    #[arg(long)]
    pub(crate) json: bool,
    /// Be the process that holds the claims.
    #[arg(long, hide = true, requires = "pid")]
    pub(crate) holder: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Place {
    /// A node's name, or a kind of device
    #[arg(value_name = "NODE|RESOURCE")]
    pub(crate) name: String,
    /// As `allot nodes` shows them; by default, all of that kind
    #[arg(value_name = "ADDRESS")]
    pub(crate) addresses: Vec<String>,
    /// The node that has these devices [default: the server's own]
    #[arg(long, value_name = "NODE")]
    pub(crate) node: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Drain {
    #[command(flatten)]
    pub(crate) place: Place,
    /// Shown by `nodes` and `why`
    #[arg(long, value_name = "TEXT")]
    pub(crate) reason: Option<String>,
}
