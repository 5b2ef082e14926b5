//! The readers, the packing experiment and the replay, on small traces.

#![cfg(test)]

mod lab;
mod packing;
mod reading;
mod replay;
mod sacct;
