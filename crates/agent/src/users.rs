//! This machine's users, by name and by number. A lookup may wait for a directory server.

use std::ffi::CString;

use allot_protocol::Account;
use nix::unistd::{self, Uid, User};

/// An id with no name goes by its number.
pub fn name_of(uid: u32) -> String {
    User::from_uid(Uid::from_raw(uid)).ok().flatten().map_or_else(|| uid.to_string(), |it| it.name)
}

/// A user who has no name on their own machine keeps the ids that they have `there`.
pub fn account_of(name: &str, there: Option<&Account>) -> Option<Account> {
    let Ok(Some(User { uid, gid, .. })) = User::from_name(name) else {
        return there.filter(|account| account.uid.to_string() == name).cloned();
    };
    let groups = unistd::getgrouplist(&CString::new(name).ok()?, gid).ok()?;
    let groups = groups.into_iter().map(unistd::Gid::as_raw).collect();
    Some(Account { uid: uid.as_raw(), gid: gid.as_raw(), groups })
}

/// Whom this process has to become to be that user. `None` if it is already.
pub(crate) fn switch_to(name: &str, there: Option<&Account>) -> Result<Option<Account>, String> {
    let own = Uid::effective();
    match name_of(own.as_raw()) {
        own_name if own_name == name => Ok(None),
        own_name if !own.is_root() => {
            Err(format!("the agent runs as {own_name}, and cannot become {name}"))
        }
        _ => account_of(name, there).map(Some).ok_or_else(|| format!("there is no user {name}")),
    }
}
