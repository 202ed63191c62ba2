//! Real toolchains do ordinary work confined, with no flag and no word from Tollgate.

#![allow(clippy::unwrap_used, reason = "a fixture that can't be made fails its test")]

#[path = "../../common/mod.rs"]
mod common;
mod projects;
mod runtimes;
