//! `allot reload`.

use allot_config::ConfigFile;
use allot_protocol::client::{Ask, Reply};

use super::check::strangers;
use crate::args::Format;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::render::{json, note, printable};
use crate::site::Site;

pub(super) fn reload(site: &Site, format: Format) -> Result<()> {
    let named = site.named.as_ref().map(|file| file.path.clone().into());
    let usual = ConfigFile::usual().and_then(|path| std::path::absolute(path).ok()).map(Into::into);
    let mut client = Client::new(site);
    match client.ask(Ask::Reload { named, usual })? {
        Reply::Reloaded { path, mut warnings, mentions, retired } => {
            if !client.is_remote() {
                warnings.extend(strangers(&mentions));
            }
            if format.json {
                return json::print(&allot_api::Reloaded::new(&path, warnings, &retired));
            }
            warnings.iter().for_each(|it| note(format_args!("warning: {}", printable(it))));
            for queue in retired {
                let name = printable(queue.short());
                note(format_args!(
                    "warning: queue {name} is no longer in the file, and drains with no guarantee or limit"
                ));
            }
            note(format_args!("{} is in effect", path.display()));
            Ok(())
        }
        Reply::NotReloaded(cause) => Err(Error::NotReloaded(cause)),
        _ => Err(Error::Unexpected),
    }
}
