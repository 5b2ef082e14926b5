//! The real binary, with real processes, as its user would drive it.

#![cfg(test)]

mod applications;
mod bad_input;
mod cards;
mod check;
mod claims;
mod containment;
mod crashes;
mod discovery;
mod health;
mod isolation;
mod jobs;
mod lab;
mod machines;
mod output;
mod plugins;
mod queues;
mod run;
mod scheduling;
mod screen;
mod server;
mod simulate;
mod spark;
mod terminal;
mod users;
mod yarn;
