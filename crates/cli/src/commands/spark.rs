//! `allot spark`.

mod check;
mod env;
mod folder;

pub(super) use self::check::check;
pub(super) use self::env::env;
