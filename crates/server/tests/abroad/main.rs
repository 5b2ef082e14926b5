//! The server with other machines, on a virtual clock.

#![cfg(test)]

mod nodes;
mod pools;
mod rig;
