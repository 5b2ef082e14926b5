//! The arguments of `allot check` and `allot convert`.

use std::path::PathBuf;

use allot_core::Label;
use clap::Args;

use super::Format;

#[derive(Debug, Args)]
pub(crate) struct Check {
    /// Take the queues from YARN's files in this folder
    #[arg(long, value_name = "DIR")]
    pub(crate) hadoop_conf: Option<PathBuf>,
    /// Divide these amounts in place of this machine's. Repeat it for the nodes of each label
    #[arg(long, value_name = "[LABEL:]NAME=N,...", value_parser = nodes)]
    pub(crate) cluster: Vec<Nodes>,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct Convert {
    /// The folder of capacity-scheduler.xml and YARN's other files
    #[arg(long, value_name = "DIR")]
    pub(crate) hadoop_conf: PathBuf,
}

/// Still as text, since the configuration says what YARN's names mean.
#[derive(Clone, Debug)]
pub(crate) struct Nodes {
    pub(crate) label: Option<Label>,
    pub(crate) amounts: Vec<(String, String)>,
}

fn nodes(text: &str) -> Result<Nodes, &'static str> {
    const EXPECTED: &str = "expected amounts such as cpu=64,memory=512GiB,gpu=8 or h100:gpu=8";
    let (label, amounts) = match text.split_once(':') {
        Some((label, _)) if label.trim().is_empty() || label.contains('=') => return Err(EXPECTED),
        Some((label, amounts)) => (Some(label.trim().into()), amounts),
        None => (None, text),
    };
    let amounts = amounts.split(',').map(|pair| {
        let (name, amount) = pair.split_once('=').ok_or(EXPECTED)?;
        Ok((name.trim().to_owned(), amount.trim().to_owned()))
    });
    Ok(Nodes { label, amounts: amounts.collect::<Result<_, &str>>()? })
}
