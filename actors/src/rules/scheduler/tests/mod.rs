//! Tests of the scheduler.

mod fixtures;
mod property;
mod table;
